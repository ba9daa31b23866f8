package volumes

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/shoal-cluster/shoal/internal/wire/human"
)

const meterInterval = 200 * time.Millisecond

// Progress receives the messages of a move, on the goroutine that called Move.
type Progress func(jsonmessage.JSONMessage)

func (p Progress) say(format string, args ...any) {
	p(jsonmessage.JSONMessage{Status: fmt.Sprintf(format, args...)})
}

// measure runs a step, and shows on one line how many bytes the step has written to its meter. A total of 0 means
// unknown.
func (p Progress) measure(step string, total int64, run func(meter io.Writer) error) (int64, error) {
	p(jsonmessage.JSONMessage{ID: step, Status: "Started"})
	var passed meter
	done := make(chan error, 1)
	go func() { done <- run(&passed) }()
	for tick := time.Tick(meterInterval); ; {
		select {
		case <-tick:
			p(jsonmessage.JSONMessage{ID: step, Progress: &jsonmessage.JSONProgress{Current: passed.Load(), Total: total}})
		case err := <-done:
			if err == nil {
				p(jsonmessage.JSONMessage{ID: step, Status: "Done, " + human.Bytes(passed.Load())})
			}
			return passed.Load(), err
		}
	}
}

// meter counts the bytes that are written to it.
type meter struct{ atomic.Int64 }

func (m *meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}
