// Package chaos tests what Shoal promises when its parts fail.
//
// Clients work on a cluster of three managers and four nodes while a nemesis (the fault injector) kills,
// pauses and partitions them, by a schedule that follows from a seed. What the clients were told, what the
// nemesis did and what the engines announced make a [History]. Once all is healed, [Check]
// compares that with the [State] of the engines and the managers.
//
// Some clients copy files into containers and volumes, and have those moved. The checker reads the files back.
//
// A seed fixes the faults and the clients' random choices, but not how their calls interleave.
package chaos
