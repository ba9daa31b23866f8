package label

// Jobs are the labels by which CI runners and Testcontainers mark the containers of one job. Runners that set no such
// label give each job a network, which keeps its containers within reach of each other.
var Jobs = []string{
	TestcontainersRun,               // Java and Go
	"org.testcontainers.session-id", // the other languages
	"com.gitlab.gitlab-runner.job.id",
	"com.buildkite.job-id",
	"io.drone.build.number",
}
