package hostpath

import "testing"

func TestShareOfNamesTheServersFiles(t *testing.T) {
	mounts := parseMounts(`22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
30 22 0:40 / /data rw - autofs systemd-1 rw
31 30 0:41 / /data rw,relatime shared:9 - nfs4 filer:/export rw,vers=4.2
32 22 0:41 /sets /my\040sets ro - nfs filer:/export ro
33 31 8:2 / /data/cache rw - xfs /dev/sdb rw
`)
	for name, want := range map[string]string{
		"/data/sets/one": "filer:/export/sets/one",
		"/my sets/one":   "filer:/export/sets/one",
		"/data/cache/f":  "",
		"/database":      "",
	} {
		if got := shareOf(name, mounts); got != want {
			t.Errorf("%s is on %q, want %q", name, got, want)
		}
	}
}
