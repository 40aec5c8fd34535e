package loadgen

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/demo/simulated"
	"nightjar/policies"
)

const (
	serveVariable = "LOADGEN_BENCHMARK_SERVER"
	trueTTFT      = 500 * time.Millisecond
	trueTPOT      = 50 * time.Millisecond
)

func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) != "" {
		fmt.Println(serveTimed())
		return
	}
	m.Run()
}

type stampingListener struct{ net.Listener }

func (l stampingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stampingConn{socket: newSocket(conn.(*net.TCPConn))}, nil
}

type stampingConn struct {
	*socket
	latest atomic.Int64
}

func (c *stampingConn) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	c.latest.Store(int64(c.arrived))
	return n, err
}

// serveTimed counts its TTFT from when a request reached the machine. It takes
// longer than the tolerance just to parse the first thousand.
func serveTimed() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	type key struct{}
	server := http.Server{
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, key{}, c) },
		Handler: simulated.New(simulated.Options{TTFT: trueTTFT, TPOT: trueTPOT, Arrival: func(r *http.Request) time.Time {
			return epoch.Add(instant(r.Context().Value(key{}).(*stampingConn).latest.Load()))
		}}),
	}
	return server.Serve(stampingListener{listener})
}

// timedServer runs the server in a process of its own, so that the CPU time
// and memory of this one are the generator's.
func timedServer(b *testing.B) string {
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), serveVariable+"=1")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	greeting, _ := bufio.NewReader(out).ReadString('\n')
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(greeting)
	if url == "" {
		b.Fatalf("the server said %q", greeting)
	}
	return url
}

func peakMemory(b *testing.B) (mebibytes float64) {
	var use syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &use); err != nil {
		b.Fatal(err)
	}
	if runtime.GOOS == "darwin" {
		return float64(use.Maxrss) / (1 << 20)
	}
	return float64(use.Maxrss) / (1 << 10)
}

// BenchmarkThousandStreams holds the generator to the truth at 1,024 streams.
// Whatever the server is late by counts against the generator too.
func BenchmarkThousandStreams(b *testing.B) {
	const streams, maxMemory = 1024, 150
	cfg := Config{
		Server:      Server{URL: timedServer(b)},
		Workload:    Workload{ISL: 1024, OSL: 100, OSLSpread: 0.2, Requests: 4 * streams},
		Concurrency: streams,
	}
	for b.Loop() {
		before := cpuTime()
		r, err := Run(b.Context(), cfg)
		if err != nil || r.Failed > 0 {
			b.Fatalf("%d requests failed: %v", r.Failed, err)
		}
		cpu := (cpuTime() - before) / time.Duration(r.OutputTokens)
		fmt.Printf("\n%d streams on a simulated server with known timing\n%-12s %9s %9s %7s\n", streams, "ms", "truth", "measured", "error")
		for _, row := range []struct {
			latency policies.Latency
			truth   time.Duration
		}{{policies.TTFT, trueTTFT}, {policies.TPOT, trueTPOT}} {
			for _, statistic := range []policies.Statistic{policies.Mean, policies.Median, policies.P99} {
				got := r.Latency[row.latency][statistic]
				fmt.Printf("%-12s %9.2f %9.2f %+6.2f%%\n", statistic.Of(row.latency), milliseconds(row.truth), milliseconds(got), 100*(float64(got)/float64(row.truth)-1))
				if statistic != policies.P99 && (got-row.truth).Abs() > max(row.truth/50, time.Millisecond) {
					b.Errorf("%s is %s, not within 2%% or 1 ms of %s", statistic.Of(row.latency), got, row.truth)
				}
			}
		}
		memory := peakMemory(b)
		fmt.Printf("%s of CPU a token, %.0f MiB at most, warnings: %q\n", cpu, memory, r.Warnings)
		if memory > maxMemory {
			b.Errorf("the generator took %.0f MiB, over %d", memory, maxMemory)
		}
	}
}

// BenchmarkDataset reads chats of 2 KiB, as each point of a launch must.
func BenchmarkDataset(b *testing.B) {
	turn := strings.Repeat("It was due on Monday. ", 23)
	pair := fmt.Sprintf(`{"from":"human","value":%q},{"from":"gpt","value":%[1]q}`, turn)
	data := []byte(strings.Repeat(`{"conversations":[`+pair+","+pair+"]}\n", 10_000))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := parseDataset("d", data); err != nil {
			b.Fatal(err)
		}
	}
}
