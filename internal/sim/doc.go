// Package sim is a small, seeded model of a vLLM V1 engine.
//
// The scheduler is perfmodel's, which has no clock or goroutine. It has two drivers.
// [Server] runs it in real time behind vLLM's HTTP API. [Play] runs a fleet of
// them on a virtual clock, shows every scrape to a callback and returns the
// [Truth] against which an analysis of those scrapes can be checked.
//
// The package spells out vLLM's and dcgm-exporter's names itself and must never
// import the catalog: it is only a check on the catalog while it can disagree
// with it. Every page carries booster_sim_info, so that simulated data can be
// told from real data wherever it ends up.
package sim
