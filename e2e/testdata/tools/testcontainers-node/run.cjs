// An ordinary user of Testcontainers, which stops nothing: that is left to the reaper.
const { GenericContainer, Network, Wait } = require("testcontainers");

const page = async (container) =>
  (await (await fetch(`http://${container.getHost()}:${container.getMappedPort(80)}/`)).text()).trim();

async function main() {
  const network = await new Network().start();
  await new GenericContainer("app")
    .withNetwork(network)
    .withNetworkAliases("store")
    .withCopyContentToContainer([{ content: "copied", target: "/www/index.html" }])
    .withExposedPorts(80)
    .start();
  const built = await GenericContainer.fromDockerfile("page").build();
  const web = await built.withNetwork(network).withExposedPorts(80).withWaitStrategy(Wait.forHttp("/", 80)).start();
  console.log("saw: web serves", await page(web));
  console.log("saw: exec gives", (await web.exec(["sh", "-c", "exit 3"])).exitCode);

  // One on each node, so that the reaper has work beyond its own.
  for (const zone of ["a", "b", "c"]) {
    const app = await new GenericContainer("app")
      .withEnvironment({ SAY: zone, "constraint:zone=": zone })
      .withExposedPorts(80)
      .start();
    console.log("saw: a zone serves", await page(app));
  }
}

main().then(() => process.exit());
