// Package backup reads and writes the file that carries a cluster's state and one manager's keys.
//
// Its first line is "shoal-backup VERSION SHA256". The rest is the JSON that has that checksum.
package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

const (
	mark = "shoal-backup"
	// version rises whenever an older Shoal would restore less than this one saves.
	version = 1
)

var errDamaged = errors.New("the backup is damaged or cut short")

// Backup is all that it takes to bring a cluster back.
type Backup struct {
	Taken time.Time    `json:"taken"`
	Keys  datadir.Keys `json:"keys"`
	Store store.Dump   `json:"store"`
}

// Encode returns the content of the file.
func (b *Backup) Encode() ([]byte, error) {
	body, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s %d %s\n%s", mark, version, checksum(body), body), nil
}

// Read reverses Encode. What it returns is whole, and can be restored.
func Read(from io.Reader) (*Backup, error) {
	file := bufio.NewReader(from)
	sum, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	b := new(Backup)
	if checksum(body) != sum || json.Unmarshal(body, b) != nil {
		return nil, errDamaged
	}
	id, _, err := b.Keys.Parse()
	if err != nil {
		return nil, err
	}
	if err := b.Store.Check(id); err != nil {
		return nil, err
	}
	return b, nil
}

// readHeader reads at most one buffer, since the file may be a huge one that is no backup.
func readHeader(file *bufio.Reader) (sum string, err error) {
	line, err := file.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return "", err
	}
	rest, marked := strings.CutPrefix(string(line), mark+" ")
	if !marked {
		return "", errors.New("this is not a file that `shoal backup` wrote")
	}
	number, sum, _ := strings.Cut(strings.TrimSpace(rest), " ")
	switch found, _ := strconv.Atoi(number); {
	case found > version:
		return "", fmt.Errorf("the backup is in format %d, and this Shoal reads up to format %d: upgrade Shoal",
			found, version)
	case found < 1:
		return "", errDamaged
	}
	return sum, nil
}

func checksum(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }
