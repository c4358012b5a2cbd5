// Package folder hands files to an uploader that may take them away at any
// moment, and can tell after a crash whether it has.
//
// A file begins as a hidden draft, with an empty witness beside it. Its owner
// records that draft as the only one, and then has it renamed. A rename can
// succeed only once, however many try. So a witness without its draft shows
// that the file was handed over, even when the file is gone.
//
// The witness is temporary. A [Marker] stays, for an owner that may lose its records.
package folder

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A File is the path at which the uploader expects a file.
type File string

// A Draft names one try at writing a File.
type Draft string

// A DraftState is how far a draft has come.
type DraftState int

const (
	// Unknown means no trace: there never was a draft, or the folder was emptied
	// or replaced. The file may have been handed over before that.
	Unknown DraftState = iota
	// Ready means complete, and not handed over.
	Ready
	// HandedOver means that the uploader has been able to see it.
	HandedOver
)

func (f File) dir() string          { return filepath.Dir(string(f)) }
func (f File) hiddenPrefix() string { return "." + filepath.Base(string(f)) + "." }

// Both end alike, so that whatever clears away temporary files takes both.
func (f File) draft(d Draft) string   { return filepath.Join(f.dir(), f.hiddenPrefix()+string(d)+".tmp") }
func (f File) witness(d Draft) string { return f.draft(d + ".witness") }

// Write writes a new draft durably, and returns the SHA-256 of its content.
func (f File) Write(content func(io.Writer) error) (d Draft, sum string, err error) {
	d = Draft(rand.Text())
	hash := sha256.New()
	err = create(f.draft(d), func(w io.Writer) error { return content(io.MultiWriter(w, hash)) })
	if err == nil {
		err = create(f.witness(d), func(io.Writer) error { return nil })
	}
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		f.Discard(d)
		return "", "", err
	}
	return d, hex.EncodeToString(hash.Sum(nil)), nil
}

func create(path string, content func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	if err = content(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// Discard deletes a draft that was never recorded. What it cannot, Sweep may.
func (f File) Discard(d Draft) {
	_ = os.Remove(f.witness(d))
	_ = os.Remove(f.draft(d))
}

// State looks for the recorded draft, which is "" if there is none.
func (f File) State(d Draft) (DraftState, error) {
	if d == "" {
		return Unknown, nil
	}
	// In this order, a rename between two looks cannot hide the file.
	for _, trace := range []struct {
		path  string
		shows DraftState
	}{{f.draft(d), Ready}, {f.witness(d), HandedOver}, {string(f), HandedOver}} {
		if _, err := os.Lstat(trace.path); !errors.Is(err, fs.ErrNotExist) {
			return trace.shows, err
		}
	}
	return Unknown, nil
}

// HandOver gives the recorded draft its public name, unless the draft is gone.
// Call State for the outcome, and Sync before acting on it.
func (f File) HandOver(d Draft) error {
	if err := os.Rename(f.draft(d), string(f)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sync makes the names in the folder outlast a power cut.
func (f File) Sync() error { return syncDir(f.dir()) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Sweep deletes every draft and witness. Call it only once the handover is on record.
func (f File) Sweep() error {
	entries, err := os.ReadDir(f.dir())
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), f.hiddenPrefix()) && strings.HasSuffix(entry.Name(), ".tmp") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir(), entry.Name())))
		}
	}
	return err
}
