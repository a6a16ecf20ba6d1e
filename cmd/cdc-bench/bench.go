package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// bench is the scope of one workload. As in a test, a failure ends the workload
// at once, and what it started is cleaned up.
type bench struct {
	ctx      context.Context //nolint:containedctx // it is the workload's scope
	scale    float64
	turns    int
	cdc, dir string
	cleanups []func()
	names    int
}

type failure struct{ error }

func (b *bench) check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func (b *bench) failf(format string, args ...any) { b.check(fmt.Errorf(format, args...)) }

// try runs f and reports whether it succeeded.
func (b *bench) try(name string, f func(*bench)) (ok bool) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			fmt.Fprintf(os.Stderr, "%s failed: %v\n", name, p.error)
		default:
			panic(p)
		}
	}()
	f(b)
	return true
}

func (b *bench) child() *bench {
	return &bench{ctx: b.ctx, scale: b.scale, turns: b.turns, cdc: b.cdc, dir: b.dir}
}

func (b *bench) complete(w workload) bool {
	defer b.cleanUp()
	return b.try(w.name, w.run)
}

func (b *bench) onEnd(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) cleanUp() {
	for _, f := range slices.Backward(b.cleanups) {
		f()
	}
}

func (b *bench) prepare() {
	b.check(os.Setenv("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4")) // the sandbox holds Java servers to the quick compiler
	dir, err := os.MkdirTemp("", "cdc-bench-")
	b.check(err)
	b.dir = dir
	b.onEnd(func() { _ = os.RemoveAll(dir) })
	if b.cdc == "" {
		program := filepath.Join(dir, "cdc")
		build := b.command("go", "build", "-o", program, "cdc/cmd/cdc")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		b.run(0, build)
		b.cdc = program
	}
}

// size scales a workload's usual size.
func (b *bench) size(n int) int { return max(1, int(float64(n)*b.scale)) }

// name returns an identifier that the workload has not used yet.
func (b *bench) name() string {
	b.names++
	return fmt.Sprintf("bench%d", b.names)
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
		b.check(b.ctx.Err())
	}
}

func (b *bench) until(what string, done func() bool) {
	for deadline := time.Now().Add(30 * time.Minute); !done(); b.sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.failf("gave up waiting until %s", what)
		}
	}
}

// pip returns the folder of a cached Python environment that has a peer installed.
func (b *bench) pip(name, requirement string) string {
	cache, err := os.UserCacheDir()
	b.check(err)
	home := filepath.Join(cache, "cdc-lab", name)
	b.run(0, b.command("python3", "-m", "venv", home))
	b.run(0, b.command(filepath.Join(home, "bin", "pip"), "install", requirement))
	return home
}
