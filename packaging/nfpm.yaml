# scripts/dist sets the variables, and runs nfpm from the root of the checkout.
name: shoal
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The Shoal project
license: Apache-2.0
description: |-
  Docker cluster manager
  Makes many Docker engines look like one, for the stock docker CLI, Compose and the SDKs.
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
contents:
  - {src: "${BINARY}", dst: /usr/bin/shoal, expand: true, file_info: {mode: 0755}}
  - {src: /usr/bin/shoal, dst: /usr/libexec/docker/cli-plugins/docker-shoal, type: symlink}
  - {src: packaging/shoal.env, dst: /etc/default/shoal, type: config|noreplace, file_info: {mode: 0600}}
  - {src: packaging/shoal-manager.service, dst: /usr/lib/systemd/system/shoal-manager.service, file_info: {mode: 0644}}
  - {src: packaging/shoal-agent.service, dst: /usr/lib/systemd/system/shoal-agent.service, file_info: {mode: 0644}}
  - {src: "${COMPLETIONS}/shoal.bash", dst: /usr/share/bash-completion/completions/shoal, expand: true}
  - {src: "${COMPLETIONS}/shoal.zsh", dst: /usr/share/zsh/vendor-completions/_shoal, expand: true}
  - {src: "${COMPLETIONS}/shoal.fish", dst: /usr/share/fish/vendor_completions.d/shoal.fish, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/shoal/copyright}
  - {src: README.md, dst: /usr/share/doc/shoal/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/shoal/CHANGELOG.md}
  - {src: docs, dst: /usr/share/doc/shoal/docs, type: tree}
  - {src: examples/alerts.yaml, dst: /usr/share/doc/shoal/examples/alerts.yaml}
