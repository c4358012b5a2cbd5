package main

import (
	"math"
	"slices"
)

// A metric is one kind of figure.
type metric string

const (
	rate        metric = "per_second"
	cpu         metric = "cpu_us" // for each operation: the sum of the next three
	goCPU       metric = "go_cpu_us"
	postgresCPU metric = "postgres_cpu_us"
	redisCPU    metric = "redis_cpu_us"
	memory      metric = "peak_mb"
	p50         metric = "p50_ms"
	p99         metric = "p99_ms"
	pages       metric = "pages"       // that PostgreSQL read, for each operation
	idleCPU     metric = "cpu_percent" // of one core
)

// advantage is how many times better a is than b.
func (m metric) advantage(a, b float64) float64 {
	if m == rate {
		return a / b
	}
	return b / a
}

// A run is what one trial measured.
type run struct {
	Size    int                `json:"operations"`
	Figures map[metric]float64 `json:"figures"`
	Samples []sample           `json:"samples,omitempty"`
}

type spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// A comparison is a ratio of medians. Above 1 is better, whatever the metric.
type comparison struct {
	Metric  metric  `json:"metric"`
	Against string  `json:"against"`
	Ratio   float64 `json:"ratio"`
	Goal    float64 `json:"goal,omitempty"`
}

// A result is all the runs of one benchmark.
type result struct {
	Workload    string            `json:"workload"`
	Contestant  string            `json:"contestant"`
	Figures     map[metric]spread `json:"figures"`
	Comparisons []comparison      `json:"comparisons,omitempty"`
	Runs        []run             `json:"runs"`

	benchmark benchmark
}

type report struct {
	Machine string   `json:"machine"`
	Results []result `json:"results"`
}

func summarise(machine string, benchmarks []benchmark, runs [][]run) *report {
	r := &report{Machine: machine}
	for i, b := range benchmarks {
		figures := map[metric]spread{}
		for m := range runs[i][0].Figures {
			var values []float64
			for _, run := range runs[i] {
				values = append(values, run.Figures[m])
			}
			figures[m] = spread{quantile(values, 0.5), slices.Min(values), slices.Max(values)}
		}
		r.Results = append(r.Results, result{Workload: b.workload.name, Contestant: b.contestant.name, Figures: figures, Runs: runs[i], benchmark: b})
	}
	for i, own := range r.Results {
		if own.benchmark.contestant.role == ours {
			r.Results[i].Comparisons = r.compare(own)
		}
	}
	return r
}

func (r *report) compare(own result) (comparisons []comparison) {
	add := func(m metric, least float64, reference func(result) (name string, ok bool)) {
		// The best reference is the one that gives the least ratio.
		worst := comparison{Metric: m, Goal: least, Ratio: math.Inf(1)}
		for _, other := range r.Results {
			ratio := m.advantage(own.Figures[m].Median, other.Figures[m].Median)
			if name, ok := reference(other); ok && ratio < worst.Ratio {
				worst.Against, worst.Ratio = name, ratio
			}
		}
		if worst.Against != "" {
			comparisons = append(comparisons, worst)
		}
	}
	w := own.benchmark.workload
	for _, m := range w.compared {
		add(m, w.goals[own.Contestant][m], func(other result) (string, bool) {
			if w.against != "" {
				return other.Workload, other.Workload == w.against && other.Contestant == own.Contestant
			}
			return other.Contestant, other.Workload == w.name && other.benchmark.contestant.role == peer
		})
		add(m, 0, func(other result) (string, bool) {
			return other.Contestant, other.Workload == w.name && other.benchmark.contestant.role == limit
		})
	}
	return comparisons
}

// workloads returns the results, grouped by workload.
func (r *report) workloads() (groups [][]result) {
	for i, result := range r.Results {
		if i == 0 || r.Results[i-1].Workload != result.Workload {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], result)
	}
	return groups
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return below + part*(above-below)
}
