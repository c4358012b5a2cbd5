package folder

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A Marker is a small hidden file that stays in the folder for good.
type Marker struct{ dir, name string }

// NewMarker returns the marker that has this name in dir. It does no I/O.
func NewMarker(dir, name string) Marker { return Marker{dir, name} }

func (m Marker) path() string { return filepath.Join(m.dir, "."+m.name+".marker") }

// Read returns the marker's content, and whether the marker exists.
func (m Marker) Read() (content []byte, exists bool, err error) {
	content, err = os.ReadFile(m.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return content, err == nil, err
}

// Create writes the marker durably, unless it exists. Read tells whose it is.
func (m Marker) Create(content []byte) error {
	return m.write(content, func(from, to string) error {
		// A link never replaces a file, so only one of two racing writers succeeds.
		if err := os.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
			return nil
		}
		// Some network file systems have no hard links.
		if _, exists, err := m.Read(); exists || err != nil {
			return err
		}
		return os.Rename(from, to)
	})
}

// Replace writes the marker durably, over any that exists.
func (m Marker) Replace(content []byte) error { return m.write(content, os.Rename) }

// write goes through a temporary file, so that nobody reads half a marker.
func (m Marker) write(content []byte, publish func(from, to string) error) error {
	temporary := m.path() + "." + rand.Text() + ".tmp"
	err := create(temporary, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
	if err == nil {
		err = publish(temporary, m.path())
	}
	_ = os.Remove(temporary) // It is gone already after a rename.
	if err != nil {
		return err
	}
	return syncDir(m.dir)
}
