package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/process"
)

// cost is what one run took.
type cost struct {
	wall time.Duration
	// own is the tool's CPU time, and machine everything's, the servers' included.
	own, machine time.Duration
	peak         int64 // the tool's resident bytes
}

func (b *bench) command(name string, args ...string) *exec.Cmd {
	return exec.CommandContext(b.ctx, name, args...)
}

// timed measures work that happens inside the servers.
func (b *bench) timed(f func()) cost {
	busy := func() time.Duration {
		times, err := cpu.TimesWithContext(b.ctx, false)
		b.check(err)
		t := times[0]
		return time.Duration((t.User + t.Nice + t.System + t.Irq + t.Softirq) * float64(time.Second))
	}
	before, began := busy(), time.Now()
	f()
	return cost{wall: time.Since(began), machine: busy() - before}
}

// run measures a program, which must exit with code.
func (b *bench) run(code int, cmd *exec.Cmd) cost {
	var output bytes.Buffer
	if cmd.Stderr = &output; cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	var err error
	var peak int64
	c := b.timed(func() {
		b.check(cmd.Start())
		stop := watchPeak(cmd.Process.Pid)
		err = cmd.Wait()
		peak = stop()
	})
	if cmd.ProcessState.ExitCode() != code {
		b.failf("%s: want exit %d: %v\n%s", cmd.Args[0], code, err, output.Bytes()[max(0, output.Len()-2000):])
	}
	c.own = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	c.peak = peak
	return c
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// watchPeak follows a process's peak memory. Its rusage would include this program's, from before the exec.
func watchPeak(pid int) (stop func() int64) {
	result := make(chan int64)
	go func() {
		var kilobytes int64
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case result <- kilobytes << 10:
				return
			case <-tick:
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
				if m := highWaterMark.FindSubmatch(status); m != nil {
					kilobytes, _ = strconv.ParseInt(string(m[1]), 10, 64)
				}
			}
		}
	}()
	return func() int64 { return <-result }
}

// background starts a program, and returns a function that stops it cleanly.
func (b *bench) background(cmd *exec.Cmd) (stop func()) {
	b.check(cmd.Start())
	stop = func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			_ = cmd.Wait() // the workload checks the sink
		}
	}
	b.onEnd(stop)
	return stop
}

// cpuDuring returns the CPU time that a running program uses while f runs.
func (b *bench) cpuDuring(cmd *exec.Cmd, f func()) time.Duration {
	used := func() time.Duration {
		t, err := (&process.Process{Pid: int32(cmd.Process.Pid)}).TimesWithContext(b.ctx)
		b.check(err)
		return time.Duration((t.User + t.System) * float64(time.Second))
	}
	before := used()
	f()
	return used() - before
}

// inAdvance prepares n runs, and returns a contender that makes the next at each call.
func inAdvance(n int, prepare func() func() cost) func() cost {
	runs := make(chan func() cost, n)
	for range n {
		runs <- prepare()
	}
	return func() cost { return (<-runs)() }
}

// fastest runs the contenders in turn, several times over, and returns each one's best.
func fastest(times int, contenders ...func() cost) []cost {
	best := make([]cost, len(contenders))
	for round := range times {
		for i, f := range contenders {
			if c := f(); round == 0 || c.wall < best[i].wall {
				best[i] = c
			}
		}
	}
	return best
}

func printHeader() {
	fmt.Println("| Workload | Tool | Rows/s | Wall s | Tool CPU s | All CPU s | Peak MiB | Result |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|---|")
}

func report(workload, tool string, rows int, c cost, result string) {
	known := func(v float64, format string) string {
		if v == 0 {
			return ""
		}
		return fmt.Sprintf(format, v)
	}
	rate := 0.0
	if rows > 0 {
		rate = float64(rows) / c.wall.Seconds() / 1000
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s | %s | %s |\n", workload, tool, known(rate, "%.1fk"), known(c.wall.Seconds(), "%.2f"),
		known(c.own.Seconds(), "%.2f"), known(c.machine.Seconds(), "%.1f"), known(float64(c.peak)/(1<<20), "%.0f"), result)
}

// compare reports a peer, and then cdc with its speed as a multiple of the peer's.
func compare(workload string, rows int, peer string, theirs, ours cost) {
	report(workload, peer, rows, theirs, "")
	report(workload, "cdc", rows, ours, fmt.Sprintf("**%.2fx**", theirs.wall.Seconds()/ours.wall.Seconds()))
}
