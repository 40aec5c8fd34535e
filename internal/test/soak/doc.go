// Package soak holds one test: many unattended nights of the real agent, store,
// git and GitHub clients on a virtual clock, while people and faults strike at
// random. The cluster is simulated, so the truth behind each claim is known.
package soak
