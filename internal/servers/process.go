package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// waitTimeout bounds every wait for a process. It is long enough for a machine
// that is badly overloaded.
const waitTimeout = time.Minute

// A Process is a program that can be started, broken and started again. Set
// its fields before Start. Its methods are safe for concurrent use.
type Process struct {
	Path string
	Args []string
	// Env is added to this process's environment, from which the AMENDS_* and
	// PG* variables are left out.
	Env []string
	// Listen is the host:port of the program's HTTP server, if it has one. It
	// is passed on as AMENDS_LISTEN.
	Listen string
	// Output, if set, gets a copy of what the program prints.
	Output io.Writer

	dir          string
	user         *syscall.Credential
	orphanSignal string // The signal that ends the program if we die; KILL by default.

	mu   sync.Mutex
	runs []*run
}

// A run is one execution of a Process.
type run struct {
	process *os.Process
	log     logBuffer
	exited  chan struct{}
	err     error // Set before exited is closed.
}

func (r *run) alive() bool {
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// Start starts the program, for the first time or after it has exited.
func (p *Process) Start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.runs); n > 0 && p.runs[n-1].alive() {
		return fmt.Errorf("start %s: it is already running", p.name())
	}
	r := &run{exited: make(chan struct{})}
	cmd := p.command(&r.log)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.name(), err)
	}
	release, err := guard(`kill -s "${1:-KILL}" "$2"; kill -s CONT "$2"`, p.orphanSignal, strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	r.process = cmd.Process
	p.runs = append(p.runs, r)
	go func() {
		defer close(r.exited)
		r.err = cmd.Wait()
		release()
	}()
	return nil
}

func (p *Process) command(log io.Writer) *exec.Cmd {
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir = p.dir
	cmd.Env = append(inheritedEnv(), p.Env...)
	if p.Listen != "" {
		cmd.Env = append(cmd.Env, "AMENDS_LISTEN="+p.Listen)
	}
	if p.Output != nil {
		log = io.MultiWriter(log, p.Output)
	}
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own, it is stopped by its owner and not by Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: p.user}
	return cmd
}

func (p *Process) name() string { return filepath.Base(p.Path) }

// latest returns the current or last run, or else one that is already over.
func (p *Process) latest() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.runs); n > 0 {
		return p.runs[n-1]
	}
	never := &run{exited: make(chan struct{}), err: errors.New("never started")}
	close(never.exited)
	return never
}

// Running reports whether the program has started and not yet exited.
func (p *Process) Running() bool { return p.latest().alive() }

// PID returns the program's process id, or 0 if it is not running.
func (p *Process) PID() int {
	if r := p.latest(); r.alive() {
		return r.process.Pid
	}
	return 0
}

// Log returns what the program has printed, over all of its runs.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all strings.Builder
	for _, r := range p.runs {
		all.WriteString(r.log.String())
	}
	return all.String()
}

// Signal sends the running program a signal.
func (p *Process) Signal(sig os.Signal) error {
	r := p.latest()
	if !r.alive() {
		return fmt.Errorf("signal %s: %w", p.name(), os.ErrProcessDone)
	}
	return r.process.Signal(sig)
}

// Freeze suspends the program. Its connections stay open and go silent.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen program go on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Wait waits for the program to exit. The error wraps an [exec.ExitError]
// unless the status was 0.
func (p *Process) Wait(ctx context.Context) error {
	r := p.latest()
	select {
	case <-r.exited:
		if r.err != nil {
			return fmt.Errorf("%s: %w\n%s", p.name(), r.err, r.log.tail())
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for %s to exit: %w", p.name(), ctx.Err())
	}
}

// Kill is kill -9. It returns once the program is gone, and does nothing if it
// is not running.
func (p *Process) Kill() {
	if r := p.latest(); r.alive() {
		_ = r.process.Kill() // Fails only if it has just exited.
		<-r.exited
	}
}

// Stop sends SIGTERM and returns what [Process.Wait] does. A program that
// takes over a minute to exit is killed.
func (p *Process) Stop() error { return p.stopWith(syscall.SIGTERM) }

func (p *Process) stopWith(sig os.Signal) error {
	defer p.Kill()
	// If these fail it has exited already, and Wait tells how.
	_ = p.Signal(sig)
	_ = p.Thaw()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	return p.Wait(ctx)
}

// Restart kills the program if it is running, and starts it again.
func (p *Process) Restart() error {
	p.Kill()
	return p.Start()
}

// Ready reports whether GET /readyz answers 200.
func (p *Process) Ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Listen+"/readyz", nil)
	if err != nil {
		return false
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// WaitReady waits up to a minute for [Process.Ready]. If the program exits or
// stays unready, the error holds the end of its log.
func (p *Process) WaitReady(ctx context.Context) error {
	return p.await(ctx, func(*run) bool { return p.Ready(ctx) })
}

// startUntil starts the program and waits for it to print the given text.
func (p *Process) startUntil(text string) error {
	if err := p.Start(); err != nil {
		return err
	}
	return p.await(context.Background(), func(r *run) bool { return strings.Contains(r.log.String(), text) })
}

func (p *Process) await(ctx context.Context, ready func(*run) bool) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	r := p.latest()
	for !ready(r) {
		select {
		case <-r.exited:
			return fmt.Errorf("%s exited before it was ready:\n%s", p.name(), r.log.tail())
		case <-ctx.Done():
			return fmt.Errorf("wait for %s to be ready: %w\n%s", p.name(), ctx.Err(), r.log.tail())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}
