package main

import (
	"fmt"
	"io"
	"slices"
)

const (
	nameLading           = "Lading"
	nameFleet            = "Fleet"
	nameFlux             = "Flux"
	nameAPIBaseline      = "bare API"
	nameHelmBaseline     = "bare Helm"
	nameDeliveryBaseline = "bare delivery"
)

func printHeader(w io.Writer) {
	fmt.Fprintln(w, "| Work | System | Time, s | ÷ Lading | CPU, s | Server CPU, s | Peak, MiB | API requests | etcd writes | etcd, KB | Registry, KB | Registry requests | Hub link, KB |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
}

// printRow prints the medians for each piece of work and system, in the order first seen.
func printRow(w io.Writer, samples []sample) {
	for _, work := range listDistinct(samples, func(s sample) string { return s.work }) {
		lading, _ := computeMedians(samples, work, nameLading)
		for _, system := range listDistinct(samples, func(s sample) string { return s.system }) {
			cost, ok := computeMedians(samples, work, system)
			if !ok {
				continue
			}
			ratio := 0.0
			if system != nameLading && lading[seconds] > 0 {
				ratio = cost[seconds] / lading[seconds]
			}
			fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s | %s | %s | %s | %s | %s | %s |\n", work, system,
				formatCell("%.3g", cost[seconds]), formatCell("%.2f", ratio), formatCell("%.2f", cost[cpuSeconds]), formatCell("%.2f", cost[serverSeconds]),
				formatCell("%.0f", cost[peakBytes]/(1<<20)), formatCell("%.0f", cost[apiRequests]), formatCell("%.0f", cost[etcdWrites]),
				formatCell("%.1f", cost[etcdBytes]/1e3), formatCell("%.1f", cost[registryBytes]/1e3), formatCell("%.0f", cost[registryRequests]),
				formatCell("%.1f", cost[hubLinkBytes]/1e3))
		}
	}
}

func formatCell(format string, value float64) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func listDistinct(samples []sample, key func(sample) string) []string {
	var keys []string
	for _, s := range samples {
		if !slices.Contains(keys, key(s)) {
			keys = append(keys, key(s))
		}
	}
	return keys
}

func computeMedians(samples []sample, work, system string) (cost [columnCount]float64, found bool) {
	for column := range cost {
		var values []float64
		for _, s := range samples {
			if s.work == work && s.system == system {
				values = append(values, s.cost[column])
			}
		}
		if len(values) == 0 {
			return cost, false
		}
		slices.Sort(values)
		cost[column] = values[len(values)/2]
	}
	return cost, true
}
