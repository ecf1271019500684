// The one load generator for every server. It prepares single-use items, times their use, checks every
// answer, and prints JSON. It talks only to loopback and Unix sockets, for a fixed number of calls.
//
// It prints a line when it is ready, and then takes one turn for each line of its input.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	mode    = flag.String("mode", "", "what to time")
	target  = flag.String("target", "", "unix:PATH or 127.0.0.1:PORT")
	tokens  = flag.String("tokens", "", "agent,adapter,reviewer; or Vault's root token")
	callers = flag.Int("callers", 1, "calls in flight")
	calls   = flag.Int("calls", 1000, "calls to time in a turn")
	turns   = flag.Int("turns", 1, "turns to prepare for")
	each    = flag.Int("each", 1, "items in a call")
	pid     = flag.Int("pid", 0, "the server, for its CPU time")
)

var body = strings.Repeat("All green this week. ", 92)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func check(holds bool, answer any) {
	if !holds {
		log.Fatalf("%s: wrong answer: %.300v", *mode, answer)
	}
}

// spread runs call(0) to call(count-1) on a number of goroutines.
func spread(goroutines, count int, call func(int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				call(i)
			}
		})
	}
	running.Wait()
}

func cpuSeconds() float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", *pid))
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	return (must(strconv.ParseFloat(fields[12], 64)) + must(strconv.ParseFloat(fields[13], 64))) / 100
}

func main() {
	flag.Parse()
	check(strings.HasPrefix(*target, "unix:") || strings.HasPrefix(*target, "127.0.0.1:"), "the target is not local")
	prepare := map[string]func(count int) func(int){
		"echo": echo, "consume": consume, "request": request, "life": life, "send": send, "vault": vault, "etcd": etcd,
	}[*mode]
	time.AfterFunc(20*time.Minute, func() { log.Fatalf("%s: out of time", *mode) })
	warmUp := *turns * *calls / 10
	call := prepare(warmUp + *turns**calls)
	spread(*callers, warmUp, call)
	fmt.Println("ready")
	for turn, asked := 0, bufio.NewScanner(os.Stdin); turn < *turns && asked.Scan(); turn++ {
		timed(func(i int) { call(warmUp + turn**calls + i) })
	}
}

func timed(call func(int)) {
	took := make([]float64, *calls)
	cpu, started := cpuSeconds(), time.Now()
	spread(*callers, *calls, func(i int) {
		since := time.Now()
		call(i)
		took[i] = time.Since(since).Seconds() * 1000
	})
	items, seconds := float64(*calls**each), time.Since(started).Seconds()
	slices.Sort(took)
	_ = json.NewEncoder(os.Stdout).Encode(map[string]float64{
		"rate": items / seconds, "p50_ms": took[*calls/2], "p99_ms": took[*calls*99/100], "cpu_us": (cpuSeconds() - cpu) / items * 1e6,
	})
}
