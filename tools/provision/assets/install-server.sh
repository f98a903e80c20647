#!/bin/bash
# Installs or updates a site's broker and console from this folder. Run it as root.
#
#   install.sh                    install, and start both; the first time, it asks for a login
#   install.sh --replace-broker   the same, though Mosquitto here already serves something else
#   install.sh --add-user NAME    set the password of someone who may use the console
#   install.sh --into FOLDER      only lay the files out under FOLDER, as they would be under /
set -euo pipefail
umask 022

here=$(dirname "$(readlink -f "$0")")
service=gearwarden-console
venv=/opt/$service
data=/var/lib/$service

fail() {
  echo "gearwarden install: $*" >&2
  exit 1
}

check_system() {
  ((EUID == 0)) || fail "run it as root"
  getent passwd mosquitto >/dev/null || fail "install Mosquitto first: apt install mosquitto"
  python3 -c 'import ensurepip' || fail "install Python's venv first: apt install python3-venv"
}

# Our configuration allows nobody else, so it would cut off the clients of an earlier one.
check_broker_is_free() { # ROOT
  local folder=$1/etc/mosquitto
  if grep -qs 'gearwarden site' "$folder/mosquitto.conf"; then return; fi
  if grep -qsE '^\s*(listener|port|connection)\s' "$folder"/{mosquitto.conf,conf.d/*.conf}; then
    fail "Mosquitto here has listeners or bridges of its own, which this would turn off;" \
      "use another server, or --replace-broker"
  fi
}

lay_out() { # ROOT
  local broker=$1/etc/mosquitto console=$1/etc/$service
  install -d "$broker"
  if [[ -e $broker/mosquitto.conf ]] && ! grep -q 'gearwarden site' "$broker/mosquitto.conf"; then
    cp --backup=numbered "$broker/mosquitto.conf" "$broker/mosquitto.conf.before-gearwarden"
  fi
  install -m 644 "$here/mosquitto.conf" "$broker"
  install -d -m 700 "$broker/gearwarden"
  install -m 600 "$here"/broker/* "$broker/gearwarden"
  [[ -e $broker/gearwarden/passwords ]] || install -m 600 /dev/null "$broker/gearwarden/passwords"
  rm -rf "$console"
  install -d -m 750 "$console"
  install -m 640 "$here"/console/* "$console"
  install -D -m 644 "$here/$service.service" "$1/etc/systemd/system/$service.service"
}

install_console() {
  local wheel=("$here"/gearwarden-*.whl)
  systemd-sysusers --inline "u $service - \"gearwarden console\" $data"
  install -d -m 750 -o $service -g $service $data
  python3 -m venv $venv
  echo "Installing the console's libraries with pip"
  $venv/bin/pip install --quiet "${wheel[0]}[console,notify]"
  # pip would keep other code that has the same version number.
  $venv/bin/pip install --quiet --force-reinstall --no-deps "${wheel[0]}"
}

add_user() { # NAME
  setpriv --reuid $service --regid $service --init-groups env -C / \
    $venv/bin/gearwarden console --data $data --add-user "$1"
}

start() {
  chown -R mosquitto: /etc/mosquitto/gearwarden
  chgrp -R $service /etc/$service
  systemctl daemon-reload
  systemctl --quiet enable mosquitto $service
  systemctl restart mosquitto $service
  local started
  started=$(systemctl show --property=MainPID mosquitto $service)
  sleep 10
  if ! systemctl --quiet is-active mosquitto || ! systemctl --quiet is-active $service ||
    [[ $(systemctl show --property=MainPID mosquitto $service) != "$started" ]]; then
    journalctl --unit mosquitto --unit $service --lines 20 --no-pager >&2
    fail "the broker or the console did not stay up"
  fi
  echo "The broker and the console are running. Delete this folder: it holds keys."
}

case ${1:-install}:$# in
install:0 | --replace-broker:1)
  check_system
  (($#)) || check_broker_is_free ""
  install_console
  if [[ ! -e $data/users.json ]]; then
    read -rp "A name for your login to the console: " name || fail "the console needs a login"
    add_user "$name"
  fi
  lay_out ""
  start
  ;;
--add-user:2)
  check_system
  add_user "$2"
  ;;
--into:2)
  [[ -n $2 ]] || fail "--into needs a folder"
  check_broker_is_free "$2"
  lay_out "$2"
  ;;
*)
  sed -n '2,7s/^# \?//p' "$0" >&2
  exit 2
  ;;
esac
