// Package integration tests readthrough on real servers: standalone, Cluster and Sentinel, healthy and failing.
// It holds only tests, and is a module of its own so that their dependencies don't reach users.
//
// Every read in them is recorded, and checked against a model of the promise that reads are fresh.
// The fault test takes ten seconds by default. For a longer run, or another sequence of faults:
//
//	go test -v -run TestFreshUnderRandomFaults -timeout 15m -faults.for 10m -faults.seed 7
package integration
