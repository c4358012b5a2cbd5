package escape

import "testing"

func TestOnlyWhatCouldSteerATerminalIsEscaped(t *testing.T) {
	t.Parallel()
	const text = "张伟 'é' \x1b[2J\r\n\t\u009b\u202e"
	if got, want := Line(text), `张伟 'é' \x1b[2J\r\n\t\u009b\u202e`; got != want {
		t.Errorf("a line: got %q, want %q", got, want)
	}
	if got, want := Page(text), `张伟 'é' \x1b[2J`+"\n\t"+`\u009b\u202e`; got != want {
		t.Errorf("a page: got %q, want %q", got, want)
	}
}
