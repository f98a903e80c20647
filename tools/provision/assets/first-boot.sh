#!/bin/bash
# Installs gearwarden at a card's first boot. cloud-init runs this file beside `user-data`, so
# the user, network and SSH settings from Raspberry Pi Imager are left as they are.
set -u
boot=/boot/firmware
log=$boot/gearwarden-install.log

# Power may fail half way. As a per-boot script this is tried again until it has worked.
retry=/var/lib/cloud/scripts/per-boot/gearwarden
[[ -e $retry ]] || { install -D -m 700 "$0" $retry && sync; }

if [[ $0 -ef $retry ]] && systemctl --quiet is-enabled gearwarden; then
  echo "It is installed by now, so the kit is not tried again." >>$log
elif [[ -e $boot/gearwarden-kit/SHA256SUMS ]]; then
  bash $boot/gearwarden-kit/install.sh >$log 2>&1 || exit 1
fi
# Every user can read the boot partition, and the kit may hold a password or a key.
rm -f $boot/gearwarden-kit/SHA256SUMS
find $boot/gearwarden-kit/config -type f -exec shred --remove {} + 2>/dev/null
rm -rf $boot/gearwarden-kit $retry
