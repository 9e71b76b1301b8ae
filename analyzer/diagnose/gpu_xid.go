package diagnose

import (
	"fmt"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idGPUXID = "gpu_xid"

// gpuXID finds the driver's error reports. Only the fatal codes are a fault: most
// others follow from a program's own bug.
func gpuXID(s *scene) *lead {
	all := s.gpuEvents(catalog.GPUXIDs, longestPause)
	if len(all) == 0 {
		return nil
	}
	fatal := slices.DeleteFunc(slices.Clone(all), func(e gpuEvent) bool { return !slices.Contains(catalog.FatalXIDs, e.XID) })
	var reports []string
	for _, e := range slices.Concat(fatal, all) {
		if text := fmt.Sprintf("XID %d on %s", e.XID, gpuName(e.gpu)); !slices.Contains(reports, text) {
			reports = append(reports, text)
		}
	}
	f := Finding{
		ID: idGPUXID, Title: "A GPU reported a fatal error",
		Evidence: "The driver reported " + report.List(reports, mostListed) + "." + s.unjoined(),
		Advice:   "Drain the host, read the XID's line in its kernel log, and reset the GPU or reboot. Replace a GPU that does it again.",
		TradeOff: "The host is out of service meanwhile.",
		Confirm:  "The GPU passes dcgmi diag and reports no new XID under load.",
	}
	if len(fatal) > 0 {
		return s.blameHardware(f, fatal)
	}
	f.Kind, f.Title, f.TradeOff, f.Confirm = Note, "A GPU reported an error", "", "No new XID appears under the same traffic."
	f.Advice = "These codes seldom mean broken hardware. Look in the engine's log for a failed kernel at that time."
	return newLead(f, s.pick(func(i int) bool { return slices.ContainsFunc(all, func(e gpuEvent) bool { return e.Step == i }) }))
}
