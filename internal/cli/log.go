package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func newLogger(stderr io.Writer) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(redactor{stderr})
	log.SetFormatter(&logrus.TextFormatter{
		FullTimestamp: true,
		ForceColors:   wantsColor(stderr),
	})
	return log
}

// redactor removes join tokens from each message. Any error that quotes an
// argument may quote one, since a token can be pasted in the wrong place.
type redactor struct{ io.Writer }

func (r redactor) Write(message []byte) (int, error) {
	if _, err := r.Writer.Write(identity.Redact(message)); err != nil {
		return 0, err
	}
	return len(message), nil
}

type logFlags struct {
	level, format string
	debug         bool
}

func (f *logFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.level, "log-level", "l", "", "lowest `level` to log: debug, info, warn or error (default info)")
	flags.StringVar(&f.format, "log-format", "", "`format` of the log: text or json (default text)")
	flags.BoolVar(&f.debug, "debug", false,
		"make debug the default log level, and have a manager serve profiles at /debug/pprof/")
}

func (f *logFlags) apply(log *logrus.Logger) error {
	fallback := "info"
	if f.debug {
		fallback = "debug"
	}
	level, err := logrus.ParseLevel(cmp.Or(f.level, fallback))
	if err != nil {
		return fmt.Errorf("--log-level: %q is not debug, info, warn or error", f.level)
	}
	log.SetLevel(level)
	switch f.format {
	case "", "text":
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{TimestampFormat: time.RFC3339Nano, DisableHTMLEscape: true})
	default:
		return fmt.Errorf("--log-format: %q is neither text nor json", f.format)
	}
	return nil
}
