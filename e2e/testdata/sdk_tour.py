"""A tour of Docker's Python SDK that prints what it sees, a line a step.

Nothing printed depends on the engine or the moment, so the output for a cluster
can be compared with that for one engine. Usage: sdk_tour.py DOCKER_HOST PREFIX
"""

import io
import json
import re
import sys
import tarfile

import docker

HOST, PREFIX = sys.argv[1:]
BUSYBOX = "busybox:latest"
LABELS = {"tour": PREFIX}
MINE = {"label": "tour=" + PREFIX}
client = docker.DockerClient(base_url=HOST, version="auto")


def show(step, value):
    text = json.dumps(value, sort_keys=True, default=lambda data: data.decode())
    print(step + ":", re.sub(r"[0-9a-f]{12,}", "ID", text.replace(PREFIX, "tour")))


def show_error(step, action):
    try:
        action()
    except docker.errors.APIError as error:
        show(step, [type(error).__name__, error.status_code, error.explanation])
    else:
        show(step, "no error")


def name(suffix):
    return PREFIX + "-" + suffix


def run(command, image=BUSYBOX, **options):
    return client.containers.run(image, ["sh", "-c", command], labels=LABELS, **options)


def names(objects):
    return sorted(each.name for each in objects)


def archive(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    data.seek(0)
    return data


def containers():
    show("run", run("echo hello", remove=True))
    try:
        run("echo oops >&2; exit 3", name=name("failed"))
    except docker.errors.ContainerError as error:
        show("failed run", [error.exit_status, error.stderr])

    web = run("echo up; exec sleep 300", name=name("web"), detach=True, mem_limit="64m", environment={"WHO": "web"})
    show("exec", list(web.exec_run(["sh", "-c", "echo $WHO; echo no >&2; exit 2"], demux=True)))
    show("logs", next(web.logs(stream=True, follow=True)))
    show("put", web.put_archive("/tmp", archive({"note": b"kept"})))
    chunks, stat = web.get_archive("/tmp/note")
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        show("get", [stat["size"], tar.extractfile("note").read()])
    show("diff", {"Path": "/tmp/note", "Kind": 1} in web.diff())
    show("stats", web.stats(stream=False)["memory_stats"]["limit"])

    web.update(mem_limit="96m", memswap_limit=-1)
    web.rename(name("site"))
    web.pause()
    web.reload()
    show("changed", [web.name, web.status, web.attrs["HostConfig"]["Memory"], web.image.tags])
    web.unpause()
    show("running", names(client.containers.list(filters=MINE)))
    show("exited", names(client.containers.list(all=True, filters={**MINE, "exited": 3})))
    show_error("name taken", lambda: client.containers.create(BUSYBOX, name=name("site")))
    show_error("no container", lambda: client.containers.get(name("absent")))
    show_error("remove running", web.remove)
    web.kill()
    show("wait", web.wait()["StatusCode"])
    show("prune", len(client.containers.prune(filters=MINE)["ContainersDeleted"]))


def images():
    app, copy = name("app"), name("copy")
    for version in ("one", "two"):
        dockerfile = "FROM %s\nCOPY version /\nLABEL tour=%s\n" % (BUSYBOX, PREFIX)
        context = archive({"Dockerfile": dockerfile.encode(), "version": version.encode()})
        image, _ = client.images.build(fileobj=context, custom_context=True, tag=app, rm=True)
        # The containers are kept, so that a cluster spreads them over its nodes.
        show("built " + version, [image.tags, [run("cat /version", app) for _ in range(3)]])
    try:
        client.images.build(fileobj=io.BytesIO(b"FROM busybox\nRUN exit 7\n"), tag=app, forcerm=True)
    except docker.errors.BuildError as error:
        show("failed build", [error.msg, client.images.get(app).id == image.id])

    users = client.containers.list(all=True, filters={"ancestor": app})
    show("users", [each.image.id == image.id for each in users])
    show("history", len(image.history()))
    show("tag", image.tag(copy, "v1"))
    show("listed", [sorted(each.tags) for each in client.images.list(filters={**MINE, "dangling": False})])
    show_error("remove by ID", lambda: client.images.remove(image.id))
    show("untag", client.api.remove_image(copy + ":v1"))
    show_error("remove used", lambda: client.images.remove(app))

    committed = users[0].commit(copy, "v2", changes="ENV WHO=commit")
    show("commit", [committed.tags, [run("echo $WHO", copy + ":v2", remove=True) for _ in range(3)]])
    saved = b"".join(committed.save(named=True))
    client.images.remove(copy + ":v2")
    show_error("no image", lambda: client.images.get(copy + ":v2"))
    show("load", [each.tags for each in client.images.load(saved)])
    show("loaded", [run("cat /version", copy + ":v2", remove=True) for _ in range(3)])

    client.containers.prune(filters=MINE)
    client.images.prune(filters={**MINE, "dangling": False})
    show("pruned", client.images.list(filters=MINE))


def volumes():
    volume = client.volumes.create(name("data"), labels=LABELS)
    show("volume", [volume.name, volume.attrs["Driver"], volume.attrs["Scope"], volume.attrs["Labels"]])
    mounted = {volume.name: {"bind": "/data", "mode": "rw"}}
    run("echo rows >/data/table", volumes=mounted)
    show("read", [run("cat /data/table", volumes=mounted, remove=True) for _ in range(3)])
    show("volumes", names(client.volumes.list(filters=MINE)))
    show("unused", names(client.volumes.list(filters={**MINE, "dangling": True})))
    show("usage", [each["UsageData"] for each in client.df()["Volumes"] if each["Name"] == volume.name])
    show_error("remove mounted", volume.remove)
    show_error("bad option", lambda: client.volumes.create(name("bad"), driver_opts={"colour": "red"}))
    client.containers.prune(filters=MINE)
    volume.remove()
    show_error("no volume", volume.reload)


def networks():
    network = client.networks.create(name("back"), labels=LABELS)
    show("network", [network.name, network.attrs["Driver"], network.attrs["Labels"]])
    show_error("network name taken", lambda: client.networks.create(name("back")))
    db = run("echo pong >/tmp/index.html; exec httpd -f -h /tmp", name=name("db"), network=network.id, detach=True)
    fetch = "until wget -qO- http://%s/ 2>/dev/null; do sleep 0.1; done" % db.name
    show("by name", [run(fetch, network=network.name, remove=True) for _ in range(3)])

    other = client.networks.create(name("front"), labels=LABELS)
    other.connect(db, aliases=["store"])
    db.reload()
    endpoints = db.attrs["NetworkSettings"]["Networks"]
    show("endpoints", [endpoints[each.name]["NetworkID"] == each.id for each in (network, other)])
    other.reload()
    show("members", [names(other.containers), other.attrs["Labels"]])
    show("networks", names(client.networks.list(filters=MINE)))
    show("predefined", names(client.networks.list(filters={"type": "builtin"})))
    show_error("remove joined", network.remove)
    other.disconnect(db)
    show("network prune", client.networks.prune(filters=MINE))
    db.remove(force=True)
    network.remove()
    show_error("no network", network.reload)


for part in (containers, images, volumes, networks):
    part()
show("swarm", client.swarm.attrs)
show("done", True)
