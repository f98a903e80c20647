#!/bin/bash
# Installs or upgrades gearwarden from this kit, with no network. Run it as root.
#
#   install.sh                    install; if the new release does not start, go back
#   install.sh --keep-config      the same, with the configuration that is on the device
#   install.sh --replace-config   the same, though that configuration was edited on the device
#   install.sh rollback           return to the previous release and its configuration
#   install.sh --into FOLDER      only make the Python environment there; this needs no root
#
# A release is a folder with its own Python environment, configuration and unit. One link,
# `current`, chooses among them, so a power cut leaves either the old release or the new.
set -euo pipefail
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

kit=$(dirname "$(readlink -f "$0")")
home=/opt/gearwarden
cache=/var/cache/gearwarden
trial_seconds=15

fail() {
  echo "gearwarden install: $*" >&2
  exit 1
}

fact() { sed -n "s/^$1=//p" "$kit/kit.txt"; }

as_service() { setpriv --reuid gearwarden --regid gearwarden --init-groups env -i -C / "$@"; }

systemd_runs() { [[ -d /run/systemd/system ]]; }

point() { # LINK TARGET
  ln -sfn "$2" "$1.new"
  mv -T "$1.new" "$1"
}

config_sums() { (cd "$1/config" && find . -type f -exec sha256sum {} + | sort); }

check_kit() {
  for folder in "$kit" "$kit/config"; do
    (cd "$folder" && sha256sum --check --quiet SHA256SUMS) ||
      fail "the kit is damaged; copy it again"
  done
  [[ $(fact format) == 1 ]] || fail "this installer does not know the kit's format"
  [[ $(uname -m) == "$(fact processor)" && $(getconf LONG_BIT) == 64 ]] ||
    fail "the kit is for 64-bit $(fact processor), and this system is $(getconf LONG_BIT)-bit $(uname -m)"
  for python in $(fact pythons); do
    command -v "python$python" >/dev/null && return
  done
  fail "the kit is for Python $(fact pythons), and this system has $(python3 -V 2>&1);" \
    "make it again with --python"
}

lock() {
  ((EUID == 0)) || fail "run it as root"
  mkdir -p $home/releases
  exec 9>$home/lock
  flock --nonblock 9 || fail "another install is running"
}

check_config() { # MODE
  [[ -L /etc/gearwarden || ! -e /etc/gearwarden ]] ||
    fail "/etc/gearwarden was not made by a kit; move it away"
  if [[ ! -e $home/current ]]; then
    [[ $1 != --keep-config ]] || fail "there is no configuration to keep"
  elif [[ $1 == install && $(config_sums $home/current) != "$(<$home/current/config.sums)" ]]; then
    fail "/etc/gearwarden was edited on this device; choose --keep-config or --replace-config"
  fi
}

make_user() {
  systemd-sysusers "$kit/system/gearwarden.sysusers"
  if getent group gpio >/dev/null; then # Raspberry Pi OS has it, for DAQ HATs
    systemd-sysusers --inline "m gearwarden gpio"
  fi
  install -d -m 750 -o gearwarden -g gearwarden $cache
}

make_environment() { # FOLDER
  "python$python" -m venv --without-pip "$1"
  local pip=("$kit"/wheels/pip-*.whl)
  PIP_CONFIG_FILE=/dev/null "$1/bin/python" -I "${pip[-1]}/pip" --isolated install \
    --quiet --no-index --no-cache-dir --disable-pip-version-check \
    --find-links "$kit/wheels" "$(fact requirement)"
  # These libraries' own test suites are a tenth of the whole. NumPy's stays: it imports from it.
  find "$1"/lib/python*/site-packages/{numba,scipy,sklearn} -type d -name tests -prune \
    -exec rm -r {} +
}

build() { # MODE
  echo "Installing into $release"
  touch "$release/begun"
  cp -r "$kit/install.sh" "$kit/kit.txt" "$kit/system" "$kit/config" "$release"
  rm "$release/config/SHA256SUMS"
  (umask 077 && config_sums "$release" >"$release/config.sums") # a sum can betray a password
  if [[ $1 == --keep-config ]]; then
    rm -r "$release/config"
    cp -r $home/current/config "$release"
    cp $home/current/system/kit.conf "$release/system"
  fi
  chgrp -R gearwarden "$release/config"
  chmod -R u=rwX,g=rX,o= "$release/config"
  find "$release/config" -type f -exec chmod 640 {} +
  chmod 644 "$release"/system/*
  chmod 755 "$release/system" "$release/install.sh" "$release"

  make_environment "$release/venv"

  echo "Checking the configuration and compiling kernels; any running agent carries on meanwhile"
  as_service NUMBA_CACHE_DIR=$cache "$release/venv/bin/gearwarden" \
    doctor --files-only "$release/config/agent.toml" ||
    fail "the check failed, so nothing was changed"
}

# Make the release in releases/NAME the current one. False if its service does not stay up.
activate() { # releases/NAME
  sync
  point $home/current "$1"
  point /etc/gearwarden $home/current/config
  local system=$home/current/system
  install -D -m 644 $system/gearwarden.service /etc/systemd/system/gearwarden.service
  install -D -m 644 $system/kit.conf /etc/systemd/system/gearwarden.service.d/kit.conf
  install -D -m 644 $system/70-gearwarden.rules /etc/udev/rules.d/70-gearwarden.rules
  if [[ -e $system/gearwarden.tmpfiles ]]; then # an older release has none
    install -D -m 644 $system/gearwarden.tmpfiles /etc/tmpfiles.d/gearwarden.conf
    systemd-tmpfiles --create /etc/tmpfiles.d/gearwarden.conf || true # else at the next boot
  fi
  # Only the service's user may use its cache: loading a cache runs what is in it.
  install -D /dev/stdin /usr/local/bin/gearwarden <<COMMAND
#!/bin/sh
[ "\$(id -un)" != gearwarden ] || export NUMBA_CACHE_DIR=$cache
exec $home/current/venv/bin/gearwarden "\$@"
COMMAND
  systemctl --quiet enable gearwarden || return
  sync
  if ! systemd_runs; then
    echo "systemd is not running, so the agent will start at the next boot"
    return
  fi
  if [[ -S /run/udev/control ]]; then
    udevadm control --reload && udevadm trigger --subsystem-match=iio --subsystem-match=spidev
  fi
  systemctl daemon-reload
  systemctl restart gearwarden || return
  local started
  started=$(systemctl show --property=MainPID gearwarden)
  sleep $trial_seconds
  systemctl --quiet is-active gearwarden &&
    [[ $(systemctl show --property=MainPID gearwarden) == "$started" ]]
}

# Change to releases/NAME, or back again if that does not work.
switch_to() { # releases/NAME
  local before earlier
  before=$(readlink $home/current || true)
  earlier=$(readlink $home/previous || true)
  [[ -z $before ]] || point $home/previous "$before" # first, in case power fails in the trial
  if activate "$1"; then
    echo "Now on $1"
    return
  fi
  journalctl --unit gearwarden --lines 15 --no-pager >&2 || true
  [[ -n $before ]] || fail "it is installed, but the agent did not start"
  point $home/current "$before"
  if [[ -n $earlier ]]; then point $home/previous "$earlier"; else rm $home/previous; fi
  activate "$before" || fail "the agent did not start, nor does it with $before"
  fail "the agent did not start, so it is back on $before"
}

# Keep only the current and the previous release, and the kernels compiled since the older one.
tidy() {
  for folder in "$home"/releases/*; do
    [[ $folder -ef $home/current || $folder -ef $home/previous ]] || rm -rf "$folder"
  done
  if [[ $home/previous/begun -ot $home/current/begun && -e $home/previous ]]; then
    as_service find $cache -mindepth 1 -maxdepth 1 ! -newer $home/previous/begun -exec rm -rf {} +
  fi
}

case ${1:-install} in
install | --keep-config | --replace-config)
  check_kit
  lock
  check_config "${1:-install}"
  make_user
  trap tidy EXIT
  release=$(mktemp -d "$home/releases/$(fact version)-XXXXXX")
  build "${1:-install}"
  switch_to "releases/${release##*/}"
  ;;
--into)
  [[ -n ${2:-} && ! -e $2 ]] || fail "--into needs a new folder"
  check_kit
  make_environment "$2"
  ;;
rollback)
  lock
  [[ -e $home/previous ]] || fail "there is no previous release"
  switch_to "$(readlink $home/previous)"
  ;;
*)
  sed -n '2,8s/^# \?//p' "$0" >&2
  exit 2
  ;;
esac
