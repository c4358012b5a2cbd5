package servers

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// guard arranges for a shell script to run if this process ends before it calls
// release. The shell waits on a pipe that the kernel closes however we die, and
// has its own process group so that Ctrl-C does not take it along.
func guard(script string, args ...string) (release func(), err error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", "read -r _; " + script, "amends-guard"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, fmt.Errorf("start a guard: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a guard: %w", err)
	}
	return sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // Reports the kill.
	}), nil
}

// A Dir is a temporary directory that does not outlive this process.
type Dir struct {
	Path    string
	release func()
}

// TempDir makes a directory whose name tells its purpose.
func TempDir(purpose string) (*Dir, error) {
	path, err := os.MkdirTemp("", "amends-"+purpose+"-")
	if err != nil {
		return nil, err
	}
	// The pause lets the directory's server die first.
	release, err := guard(`sleep 1; rm -rf "$1"`, path)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	return &Dir{Path: path, release: release}, nil
}

// Remove deletes the directory and all that it holds.
func (d *Dir) Remove() error {
	defer d.release()
	return os.RemoveAll(d.Path)
}
