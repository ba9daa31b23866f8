terraform {
  required_providers {
    # This is kreuzwerker/docker, at the address under which conda-forge files it.
    docker = { source = "registry.terraform.io/hashicorp/docker" }
  }
}

variable "image" { type = string }
variable "release" { type = string }

resource "docker_image" "pulled" {
  name = var.image
}

resource "docker_image" "built" {
  name = "tofu-page"
  build {
    context = "page"
  }
}

resource "docker_network" "back" {
  name   = "back"
  driver = "bridge"
}

resource "docker_volume" "data" {
  name = "data"
}

resource "docker_container" "store" {
  name    = "store"
  image   = docker_image.pulled.image_id
  env     = ["SAY=stored", "constraint:zone==c"]
  restart = "unless-stopped"
  networks_advanced {
    name = docker_network.back.name
  }
  volumes {
    volume_name    = docker_volume.data.name
    container_path = "/www"
  }
}

resource "docker_container" "web" {
  name       = "web"
  image      = docker_image.built.image_id
  depends_on = [docker_container.store]
  wait       = true
  labels {
    label = "release"
    value = var.release
  }
  networks_advanced {
    name    = docker_network.back.name
    aliases = ["front"]
  }
  ports {
    internal = 80
    external = 8081
  }
  healthcheck {
    test     = ["CMD", "wget", "-qO-", "localhost"]
    interval = "1s"
  }
}

resource "docker_container" "watcher" {
  name  = "watcher"
  image = docker_image.pulled.image_id
  env   = ["SAY=watching", "constraint:zone==b"]
  ports {
    internal = 80
  }
  volumes {
    host_path      = "/var/run/docker.sock"
    container_path = "/var/run/docker.sock"
    read_only      = true
  }
  upload {
    file    = "/www/uploaded"
    content = "uploaded"
  }
}
