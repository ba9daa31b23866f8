package simulate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzTables(f *testing.F) {
	f.Add("name,cpus,memory,gpus,labels,count\r\nbig,8,32g,2,zone=eu,3\r\n")
	f.Add("\ufeffname,cpus,memory,constraints,arrival,duration\n\njob,0.5,1g,zone==eu,1m,1h\n")
	path := filepath.Join(f.TempDir(), "table.csv")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, errFleet := ReadFleet(path)
		jobs, errJobs := ReadWorkload(path)
		for _, err := range []error{errFleet, errJobs} {
			if err != nil && !strings.Contains(err.Error(), path) {
				t.Fatalf("this does not name the file: %v", err)
			}
		}
		for _, job := range jobs {
			if job.Resources.NanoCPUs < 0 || job.Resources.Memory < 0 || job.Arrival < 0 {
				t.Fatalf("a job is %+v", job)
			}
		}
	})
}
