#!/bin/sh
# Keeps containers from reaching the cloud's metadata service. Only forwarded packets are refused, so the machine's own
# agents keep their access. Docker leaves both nft's table and iptables' raw table alone. It also runs this script each time
# it starts, because a bare image gets nft or iptables only with Docker.

cat >/etc/cutover/hide-metadata <<'END'
#!/bin/sh
if command -v nft >/dev/null; then nft -f - <<RULES
table inet cutover_metadata
flush table inet cutover_metadata
table inet cutover_metadata {
chain forward {
type filter hook forward priority -10
ip daddr 169.254.169.254 reject
ip6 daddr fd00:ec2::254 reject
}
}
RULES
elif command -v iptables >/dev/null; then
rule='PREROUTING -w -t raw -d 169.254.169.254 -j DROP'
iptables -C $rule 2>/dev/null || iptables -I $rule
fi
END
chmod 700 /etc/cutover/hide-metadata
unit=/etc/systemd/system/docker.service.d
if [ ! -e $unit/cutover.conf ]; then
  mkdir -p $unit
  printf '[Service]\nExecStartPre=/bin/sh /etc/cutover/hide-metadata\n' >$unit/cutover.conf
  ! command -v dockerd >/dev/null || systemctl daemon-reload
fi
/etc/cutover/hide-metadata
