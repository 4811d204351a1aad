# Packs the tree that scripts/package has laid out, whose binary may be for another machine.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: accelmon
Version: %{accelmon_version}
Release: 1
Summary: GPU and NPU monitor
License: Apache-2.0
AutoReqProv: no
Requires: glibc >= 2.28
Requires(post): /usr/sbin/useradd
Recommends: ca-certificates

%description
Serves metrics, health checks, diagnostics and job reports for AMD and NVIDIA
GPUs and Ascend NPUs, and runs sandboxed WebAssembly plugins.

%install
cp -a "%{accelmon_tree}/." "%{buildroot}"

%post
/usr/lib/accelmon/setup
if [ "$1" = 1 ]; then
    systemctl --no-reload preset accelmon.service >/dev/null 2>&1 || true
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart accelmon.service || true
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable accelmon.service >/dev/null 2>&1 || true
    [ ! -d /run/systemd/system ] || systemctl stop accelmon.service || true
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || true

%files
%defattr(-,root,root)
%dir /etc/accelmon
%config(noreplace) /etc/accelmon/config.toml
/usr/bin/accelmon
/usr/lib/accelmon
/usr/lib/systemd/system/accelmon.service
/usr/share/bash-completion/completions/accelmon
/usr/share/fish/vendor_completions.d/accelmon.fish
/usr/share/zsh/site-functions/_accelmon
%doc /usr/share/doc/accelmon
%doc /usr/share/man/man1/accelmon.1.gz
