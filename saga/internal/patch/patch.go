// Package patch describes a JSON document by its differences from an earlier one, so that a
// small change to a large document is a small write.
package patch

import (
	"bytes"
	"errors"
	"hash/crc32"
	"slices"
)

// A Patch builds a document from a base. It is stored as JSON.
type Patch struct {
	// Base is the checksum of the base.
	Base  uint32 `json:"base"`
	Parts []Part `json:"parts"`
}

// A Part is a range of the base, followed by new text.
type Part struct {
	From   int    `json:"f,omitempty"`
	Length int    `json:"n,omitempty"`
	Text   string `json:"t,omitempty"`
}

// Diff returns the patch that turns base into document. It compares the pieces between commas.
func Diff(base, document []byte) Patch {
	offsets, offset := map[string][]int{}, 0
	for piece := range bytes.SplitAfterSeq(base, []byte(",")) {
		offsets[string(piece)] = append(offsets[string(piece)], offset)
		offset += len(piece)
	}
	parts := []Part{{}}
	for piece := range bytes.SplitAfterSeq(document, []byte(",")) {
		last := &parts[len(parts)-1]
		end := last.From + last.Length
		if last.Text == "" && bytes.HasPrefix(base[end:], piece) {
			last.Length += len(piece)
			continue
		}
		found := offsets[string(piece)]
		if len(found) == 0 {
			last.Text += string(piece)
			continue
		}
		// The nearest later occurrence is the likeliest to be followed by the same pieces.
		i, _ := slices.BinarySearch(found, end)
		parts = append(parts, Part{From: found[i%len(found)], Length: len(piece)})
	}
	return Patch{crc32.ChecksumIEEE(base), parts}
}

var errOtherBase = errors.New("its patch was made for another document")

// Apply returns the document that the patch describes.
func (p Patch) Apply(base []byte) (document []byte, err error) {
	if p.Base != crc32.ChecksumIEEE(base) {
		return nil, errOtherBase
	}
	for _, part := range p.Parts {
		if part.From < 0 || part.Length < 0 || part.Length > len(base)-part.From {
			return nil, errOtherBase
		}
		document = append(append(document, base[part.From:part.From+part.Length]...), part.Text...)
	}
	return document, nil
}
