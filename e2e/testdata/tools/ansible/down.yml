- hosts: localhost
  gather_facts: false
  collections: [community.docker]
  tasks:
    - name: containers
      docker_container: {name: "{{ item }}", state: absent}
      loop: [watcher, web, store]
    - name: network
      docker_network: {name: back, state: absent}
    - name: volume
      docker_volume: {name: data, state: absent}
    - name: images
      docker_image: {name: "{{ item }}", state: absent}
      loop: [ansible-page, "{{ image }}"]
