// Package manual has only tests. They hold the README, docs/, deploy/ and the
// workflows to what the commands really accept and do.
package manual
