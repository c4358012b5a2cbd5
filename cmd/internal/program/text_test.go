package program

import "testing"

func TestPrintableEscapesOnlyWhatCouldSteerATerminal(t *testing.T) {
	t.Parallel()
	got := Printable("张伟 'é' \x1b[2J\r\n\u009b")
	if want := `张伟 'é' \x1b[2J\r\n\u009b`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
