- hosts: localhost
  gather_facts: false
  collections: [community.docker]
  tasks:
    - name: pulled image
      docker_image: {name: "{{ image }}", source: pull}
    - name: built image
      docker_image: {name: ansible-page, source: build, build: {path: page}}
    - name: network
      docker_network: {name: back, labels: {tier: back}}
    - name: volume
      docker_volume: {name: data, labels: {tier: back}}
    - name: store
      docker_container:
        name: store
        image: "{{ image }}"
        env: {SAY: stored, "constraint:zone=": c}
        networks: [{name: back}]
        volumes: ["data:/www"]
        restart_policy: unless-stopped
        memory: 64m
        comparisons: {"*": strict}
    - name: web
      docker_container:
        name: web
        image: ansible-page
        labels: {release: "{{ release }}"}
        networks: [{name: back, aliases: [front]}]
        published_ports: ["8081:80"]
        healthcheck: {test: [CMD, wget, -qO-, localhost], interval: 1s}
        comparisons: {"*": strict}
    - name: watcher
      docker_container:
        name: watcher
        image: "{{ image }}"
        env: {SAY: watching, "constraint:zone=": b}
        published_ports: ["80", "127.0.0.1:8082:81"]
        volumes: ["/var/run/docker.sock:/var/run/docker.sock:ro"]
        mounts: [{type: tmpfs, target: /scratch}]
        comparisons: {"*": strict}
