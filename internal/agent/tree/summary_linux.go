package tree

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"time"

	"golang.org/x/sys/unix"
)

// tick is longer than a step of the coarse clock that stamps files.
const tick = 15 * time.Millisecond

var errOverLimit = errors.New("over the limit")

// Summarize describes the tree in dir, and reads no contents. With a limit above 0 it stops as soon as Bytes is beyond
// that, and then gives no Digest.
func Summarize(ctx context.Context, dir string, limit int64) (Summary, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Summary{}, err
	}
	defer root.release()
	s := newSurvey(ctx)
	var visit func(*file, *status) error
	visit = func(f *file, st *status) error {
		switch _, err := s.add(f, st); {
		case err != nil:
			return err
		case limit > 0 && s.Bytes > limit:
			return errOverLimit
		case st.kind() == unix.S_IFDIR:
			return s.each(f, st, visit)
		}
		return nil
	}
	summary, err := s.run(root, visit)
	if errors.Is(err, errOverLimit) {
		return s.Summary, nil
	}
	return summary, err
}

// A survey is a walk that adds up a Summary.
type survey struct {
	walker
	Summary
	digest hash.Hash
	record []byte
	linked map[inode]*linked
}

// linked is a file with names still to come.
type linked struct {
	first *file
	left  int64
}

func newSurvey(ctx context.Context) *survey {
	return &survey{walker: walker{ctx: ctx}, digest: sha256.New(), linked: map[inode]*linked{}}
}

func (s *survey) run(root *file, visit func(*file, *status) error) (Summary, error) {
	st, err := root.stat()
	if err == nil {
		err = visit(root, &st)
	}
	if err != nil {
		return Summary{}, root.blame(err)
	}
	s.Digest = hex.EncodeToString(s.digest.Sum(nil))
	return s.Summary, nil
}

// add counts f. If it is another name for a file that was counted before, it returns that one.
func (s *survey) add(f *file, st *status) (first *file, err error) {
	if st.attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0 {
		return nil, errors.New("it is immutable or append-only, and cannot move until chattr has cleared that")
	}
	if age := time.Since(st.ctime.time()); age >= 0 && age < tick {
		time.Sleep(tick - age) // or a later change could leave the same times, and so the same digest
	}
	s.record = append(append(s.record[:0], f.name...), 0)
	for _, n := range [...]int64{
		int64(f.depth), int64(st.id.number), st.mode, st.uid, st.gid, st.size, st.links,
		st.mtime.sec, st.mtime.nsec, st.ctime.sec, st.ctime.nsec,
	} {
		s.record = binary.AppendVarint(s.record, n)
	}
	s.digest.Write(s.record)
	if f.parent != nil {
		s.Files++
	}

	if l := s.linked[st.id]; l != nil {
		if l.left--; l.left == 0 {
			delete(s.linked, st.id)
		}
		return l.first, nil
	}
	if st.links > 1 && st.kind() != unix.S_IFDIR {
		s.linked[st.id] = &linked{f, st.links - 1}
	}

	if st.allocated >= st.size {
		s.Bytes += st.size
		return nil, nil
	}
	// Fewer blocks may mean holes or compression, and only the file itself tells which.
	if err := f.open(unix.O_RDONLY, 0); err != nil {
		return nil, err
	}
	return nil, f.extents(st, func(_, length int64) error {
		s.Bytes += length
		return s.ctx.Err()
	})
}
