package diagram

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// bendWidth is how far a crossing arrow runs before it levels out under its label.
const bendWidth = 44

// An Arrow is every edge from one box to another.
type Arrow struct {
	// Path is the d of an SVG path.
	Path string
	// Label is Full, cut to fit. It stands at X and Y by its Anchor, turned by Angle.
	Label, Full string
	X, Y, Angle int
	Anchor      string

	from, to *Box
	// track counts outwards from 1, for an arrow that goes round other boxes.
	track int
}

// Back reports whether the arrow leads to the way back.
func (a *Arrow) Back() bool { return a.to.Back() }

func (a *Arrow) crosses() bool   { return a.from.Back() != a.to.Back() }
func (a *Arrow) labelWidth() int { return smallChar * utf8.RuneCountInString(a.Label) }

func (a *Arrow) span() (top, bottom int) {
	return min(a.from.row, a.to.row), max(a.from.row, a.to.row)
}

// straight reports whether the arrow leads on to the next box of its column.
func (d *Diagram) straight(a *Arrow) bool {
	top, bottom := a.span()
	between := func(b *Box) bool { return b.Back() == a.Back() && top < b.row && b.row < bottom }
	return a.Back() == (a.to.row < a.from.row) && !slices.ContainsFunc(d.Boxes, between)
}

// assignTracks gives each of a column's detours a track that no overlapping one
// has, the shortest innermost. It returns the room that the column needs beside it.
func (d *Diagram) assignTracks(back bool, boxWidth int) (room int) {
	var detours []*Arrow
	for _, a := range d.Arrows {
		switch {
		case a.crosses() || a.Back() != back:
		case d.straight(a):
			room = max(room, a.labelWidth()+8-boxWidth/2)
		default:
			detours = append(detours, a)
		}
	}
	length := func(a *Arrow) int { top, bottom := a.span(); return bottom - top }
	slices.SortStableFunc(detours, func(a, b *Arrow) int { return length(a) - length(b) })
	for i, a := range detours {
		top, bottom := a.span()
		for _, inner := range detours[:i] {
			if innerTop, innerBottom := inner.span(); innerTop <= bottom && top <= innerBottom {
				a.track = max(a.track, inner.track)
			}
		}
		a.track++
		room = max(room, a.track*trackGap+lineHeight)
	}
	return room
}

func (a *Arrow) route() {
	switch {
	case a.crosses():
		a.cross()
	case a.track > 0:
		a.detour()
	case a.Back():
		x := a.from.X + a.from.Width/2
		a.Path = fmt.Sprintf("M%d %dV%d", x, a.from.Y, a.to.Y+a.to.Height)
		a.X, a.Y, a.Anchor = x+8, a.from.Y-rowGap/2+6, "start"
	default:
		x := a.from.X + a.from.Width/2
		a.Path = fmt.Sprintf("M%d %dV%d", x, a.from.Y+a.from.Height, a.to.Y)
		a.X, a.Y, a.Anchor = x-8, a.to.Y-rowGap/2+2, "end"
	}
}

// cross bends by the forward column and runs level by the other, where each
// arrow has a height of its own and so room for its label.
func (a *Arrow) cross() {
	left, right := a.from, a.to
	if !a.Back() {
		left, right = right, left
	}
	x1, y1, x2, y2 := left.X+left.Width, left.port(a), right.X, right.port(a)
	middle, level := x1+bendWidth/2, x1+bendWidth
	if a.Back() {
		a.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %dH%d", x1, y1, middle, y1, middle, y2, level, y2, x2)
	} else {
		a.Path = fmt.Sprintf("M%d %dH%dC%d %d %d %d %d %d", x2, y2, level, middle, y2, middle, y1, x1, y1)
	}
	a.X, a.Y, a.Anchor = x2-12, y2-4, "end"
}

// port returns the height at which a crossing arrow meets the box. They are in
// the order of their other ends, so that they do not cross each other there.
func (b *Box) port(arrow *Arrow) int {
	all := slices.Concat(b.in, b.out)
	slices.SortStableFunc(all, func(x, y *Arrow) int { return cmp.Compare(x.from.row+x.to.row, y.from.row+y.to.row) })
	return b.Y + b.Height*(slices.Index(all, arrow)+1)/(len(all)+1)
}

// detour goes round the outside of the column.
func (a *Arrow) detour() {
	const corner = 8
	side, outward, down := a.from.X, -1, 1
	if a.Back() {
		side, outward = side+a.from.Width, 1
	}
	if a.to.row < a.from.row {
		down = -1
	}
	x := side + outward*a.track*trackGap
	// An outer track meets a box nearer to its middle, so that it clears the inner ones.
	shift := down * max(18-6*a.track, 0)
	y1, y2 := a.from.Y+a.from.Height/2+shift, a.to.Y+a.to.Height/2-shift
	a.Path = fmt.Sprintf("M%d %dH%dQ%d %d %d %dV%dQ%d %d %d %dH%d",
		side, y1, x-outward*corner, x, y1, x, y1+down*corner, y2-down*corner, x, y2, x-outward*corner, y2, side)
	a.X, a.Y, a.Angle, a.Anchor = x+outward*5, (y1+y2)/2, outward*90, "middle"
}
