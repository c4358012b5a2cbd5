package console

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/amends/amends/admin"
)

// A chart is one unit wide for each period, and 100 high.
const periods = 60

// spans are how far back the charts can look.
var spans = []string{"5m", "1h", "6h"}

func spanOf(r *http.Request) (string, time.Duration, error) {
	f := fieldsOf(r, "span")
	name := cmp.Or(f.choice("span", append([]string{""}, spans...)...), spans[0])
	length, err := time.ParseDuration(name)
	return name, length, cmp.Or(f.err, err)
}

// charts are the backlog and the throughput, with their shapes as SVG paths.
type charts struct {
	Span                  string
	Now, Settled          int
	BacklogTop, RateTop   float64
	Curve                 string
	Applied, Rejected     string
	BacklogTips, RateTips []string
}

func (c *Console) charts(w http.ResponseWriter, r *http.Request) error {
	_, length, err := spanOf(r)
	if err != nil {
		return err
	}
	traffic, err := c.client.Traffic(r.Context(), length/periods, periods)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, page{"charts", "Charts", "overview"}, draw(traffic, length))
}

func draw(traffic []admin.Period, length time.Duration) charts {
	// A period that has only just begun would turn one message into a spike.
	rate := func(p admin.Period, n int) float64 { return float64(n) / max(p.Length, length/periods/2).Seconds() }
	c := charts{Span: span(length), Now: traffic[len(traffic)-1].Backlog}
	for _, p := range traffic {
		c.Settled += p.Applied + p.Rejected
		c.BacklogTop, c.RateTop = max(c.BacklogTop, float64(p.Backlog)), max(c.RateTop, rate(p, p.Applied+p.Rejected))
	}
	c.BacklogTop, c.RateTop = roundUp(max(c.BacklogTop, 4)), roundUp(cmp.Or(c.RateTop, 1))

	var curve, applied, rejected strings.Builder
	for i, p := range traffic {
		fmt.Fprintf(&curve, " %.2f,%.2f", float64(i)*periods/(periods-1), 100-100*float64(p.Backlog)/c.BacklogTop)
		low, high := 100*rate(p, p.Applied)/c.RateTop, 100*rate(p, p.Rejected)/c.RateTop
		fmt.Fprintf(&applied, "M%d.15 100v-%.2fh.7V100z", i, low)
		fmt.Fprintf(&rejected, "M%d.15 %.2fv-%.2fh.7v%.2[3]fz", i, 100-low, high)
		clock := func(t time.Time) string { return t.UTC().Format(time.TimeOnly) + " UTC" }
		c.BacklogTips = append(c.BacklogTips, fmt.Sprintf("%s in the outbox at %s", count(p.Backlog), clock(p.Start.Add(p.Length))))
		c.RateTips = append(c.RateTips, fmt.Sprintf("%s applied and %s rejected in %s from %s", count(p.Applied), count(p.Rejected), span(p.Length), clock(p.Start)))
	}
	c.Curve, c.Applied, c.Rejected = curve.String(), applied.String(), rejected.String()
	return c
}

// roundUp returns the next number that is good for the top of an axis, and whose half is too.
func roundUp(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x)))
	if x > 4*unit {
		unit *= 2
	}
	return math.Ceil(x/unit) * unit
}

// Axis returns the labels of an axis, from the top down.
func (charts) Axis(top float64) []string { return []string{figure(top), figure(top / 2), "0"} }
