package human_test

import (
	"math"
	"testing"

	"github.com/shoal-cluster/shoal/internal/wire/human"
)

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0:             "0 B",
		1023:          "1023 B",
		1024:          "1 KiB",
		1000 << 20:    "1000 MiB", // four digits, so no exponent
		1536 << 20:    "1.5 GiB",
		8_000_000_000: "7.451 GiB", // 8e9 / 2^30 = 7.4506
		math.MaxInt64: "8 EiB",
	} {
		if got := human.Bytes(n); got != want {
			t.Errorf("Bytes(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestCPUs(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 1: "0.000000001", 1e7: "0.01", 15e8: "1.5", 2e9: "2", 1e15: "1000000"} {
		if got := human.CPUs(n); got != want {
			t.Errorf("CPUs(%d) = %q, want %q", n, got, want)
		}
	}
}
