package raftlog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bbolt's own Tx.Check cannot be the only check of a damaged file, because it believes every offset, length and
// child pointer. It follows a wrong offset out of the mapped file, on a goroutine of its own where examine cannot
// catch the fault. It follows a cycle of pages, or a huge count of overflow pages, until memory runs out. Each of these
// kills the process without a word about the file, and bbolt exports nothing that shows a page's elements.
//
// So checkPages checks only those three things, on a copy in ordinary memory, and leaves all else to Tx.Check.

// The layout of bbolt's file. A page has a header, then its elements, then their keys and values.
const (
	pageHeaderSize   = 16 // ID (8 bytes), kind (2), elements (2), further pages (4)
	elementSize      = 16 // see checkElements
	bucketHeaderSize = 16 // root page (8), sequence (8); without a root, the bucket's only page follows

	branchPage, leafPage = 1, 2
	bucketElement        = 1
)

// checkPages fails unless the database at path is a sound tree. It must run under examine.
func checkPages(path string) error {
	if file, err := os.Stat(path); err != nil {
		return err
	} else if file.Size() == 0 { // which bbolt would take for new
		return errors.New("the file is empty")
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{Timeout: lockTimeout, ReadOnly: true, PreLoadFreelist: true})
	if err != nil {
		return err
	}
	defer db.Close()
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) (err error) {
		if int64(len(file)) < tx.Size() {
			return errors.New("the file is cut short")
		}
		t := tree{file: slices.Clip(file[:tx.Size()]), pageSize: uint64(db.Info().PageSize), seen: map[uint64]bool{}}
		if err := cmp.Or(checkLengths(tx), t.checkPage(uint64(tx.Cursor().Bucket().Root()))); err != nil {
			return err
		}
		for problem := range tx.Check() {
			err = cmp.Or(err, problem)
		}
		return err
	})
}

// checkLengths fails if a page claims to go on beyond the last.
func checkLengths(tx *bbolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ { // bbolt has checksums for the first two
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if page.OverflowCount < 0 || page.OverflowCount >= pages-id {
			return fmt.Errorf("page %d is longer than the file", id)
		}
		id += page.OverflowCount
	}
	return nil
}

// tree walks the pages of a file. An offset that points outside its page panics with a slice out of range, which
// examine reports as damage.
type tree struct {
	file     []byte
	pageSize uint64
	seen     map[uint64]bool
}

func (t tree) checkPage(id uint64) error {
	if t.seen[id] || id >= uint64(len(t.file))/t.pageSize {
		return fmt.Errorf("page %d is in the tree twice, or is not in the file", id)
	}
	t.seen[id] = true
	page := t.file[id*t.pageSize:]
	return t.checkElements(slices.Clip(page[:(1+uint32At(page, 12))*t.pageSize]), true)
}

// checkElements follows each element of a page. That of a branch has its key's offset and length (4 bytes each) and
// the child's page (8). That of a leaf has its kind, its key's offset, and the lengths of key and value (4 each).
func (t tree) checkElements(page []byte, mayBranch bool) (err error) {
	kind, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || !mayBranch || count == 0) {
		return errors.New("a page is of the wrong kind")
	}
	for i := 0; i < count && err == nil; i++ {
		element := page[pageHeaderSize+i*elementSize:]
		if kind == branchPage {
			_ = element[:uint32At(element, 0)+uint32At(element, 4)]
			err = t.checkPage(binary.NativeEndian.Uint64(element[8:]))
			continue
		}
		value := slices.Clip(element[uint32At(element, 4)+uint32At(element, 8):][:uint32At(element, 12)])
		if uint32At(element, 0)&bucketElement != 0 {
			err = t.checkBucket(value)
		}
	}
	return err
}

func (t tree) checkBucket(bucket []byte) error {
	if root := binary.NativeEndian.Uint64(bucket); root != 0 {
		return t.checkPage(root)
	}
	return t.checkElements(bucket[bucketHeaderSize:], false)
}

// uint32At is wide enough that no sum of two overflows.
func uint32At(data []byte, offset int) uint64 {
	return uint64(binary.NativeEndian.Uint32(data[offset:]))
}

// damaged words the error for a store that has lost something.
func damaged(cause error) error {
	return fmt.Errorf("it is damaged (%w), and was left as it is. "+
		"If the other managers have a quorum without this one, move it away and start again: "+
		"this manager then copies their store, and has no vote until it has caught up. "+
		"If they have none, use `shoal recover` on one of them. If this is the only manager, use `shoal restore`", cause)
}

// examine calls read, which must change nothing, and reports its failure as damage unless the file is locked or may
// not be read. Bbolt trusts its file and maps it into memory, so damage may also show as a panic or a memory fault.
func examine(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if problem := recover(); problem != nil {
			err = damaged(fmt.Errorf("%s is garbled or cut short: %.100v", databaseFile, fmt.Sprint(problem)))
		}
	}()
	switch err := read(); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another manager is using it: stop that one, or use another --data-dir")
	case err == nil, errors.Is(err, fs.ErrPermission):
		return err
	default:
		return damaged(err)
	}
}
