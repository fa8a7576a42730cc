# Makes the operator ann, and hosts that each have their own network, home, /srv, /etc/ambit and sshd.
# web-1 and web-2 are next to ann. db-1 can be reached only from jump. Nothing listens at the address of gone.
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
mkdir -p /run/sshd /etc/ambit
useradd -m -s /bin/bash ann
useradd -m -s /bin/bash -G sudo ops
echo 'ops:open sesame' | chpasswd -c SHA512
mkdir -p ~ann/{.ssh,.config/ambit}
ssh-keygen -q -t ed25519 -N '' -f ~ann/.ssh/id_ed25519
echo "* $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >~ann/.ssh/known_hosts
echo "$MODEL" >~ann/.config/ambit/ambit.json
sshd="/usr/sbin/sshd -oUsePAM=no -oHostKey=/etc/ssh/ssh_host_ed25519_key"

number=0
for name in web-1 web-2 jump db-1; do
  net=10.9.$((++number)) near=
  mkdir -p /hosts/$name/{home/.ssh,home/.config/ambit,srv,etc,bin}
  cp ~ann/.ssh/id_ed25519.pub /hosts/$name/home/.ssh/authorized_keys
  chown -R ops: /hosts/$name/home
  ln /usr/local/bin/ambit /hosts/$name/bin/ambit 2>/dev/null || cp /usr/local/bin/ambit /hosts/$name/bin
  printf 'Host %s\n HostName %s.2\n' $name $net >>~ann/.ssh/config
  if [ $name = db-1 ]; then
    near='-n jump'
    echo ' ProxyJump jump' >>~ann/.ssh/config
  fi
  ip netns add $name
  ip $near link add to-$name type veth peer name eth0 netns $name
  ip $near address add $net.1/24 dev to-$name
  ip $near link set to-$name up
  ip -n $name address add $net.2/24 dev eth0
  ip -n $name link set eth0 up
  ip -n $name link set lo up
  nsenter --net=/run/netns/$name unshare --mount --uts sh -ec "hostname $name; cd /hosts/$name
    mount --bind home /home/ops; mount --bind srv /srv; mount --bind etc /etc/ambit; mount --bind bin /usr/local/bin
    $sshd -oPidFile=none" </dev/null >/dev/null 2>&1
  echo "127.0.0.1 $name" >>/etc/hosts
done
printf 'Host gone\n HostName 10.9.1.2\n Port 9\nHost *\n User ops\n' >>~ann/.ssh/config
chown -R ann: ~ann
