package proctree

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"gpubooster/internal/files"
)

// markVariable is in the environment of every process that a launcher starts.
const markVariable = "BOOSTER_LAUNCHER_MARK"

// A record is the state file.
type record struct {
	Launcher identity `json:"launcher"`
	Notice
	// Boot and Namespace say where process ids and start times mean something.
	Boot      string `json:"boot"`
	Namespace string `json:"namespace"`
	// Mark is the value of markVariable, which no process had before Since.
	Mark  string `json:"mark"`
	Since uint64 `json:"since"`
	// Members are for the processes that lose their environment.
	Members []identity `json:"members"`
}

// A Claim is the sole right to run one engine. It lasts until Close or the end
// of the process. A process may hold one, and must use it from one goroutine.
type Claim struct {
	lock   *os.File
	path   string
	record record
	log    *slog.Logger
	// inherited says that the last launcher did not end its processes.
	inherited bool
	// tree is nil while nothing runs.
	tree *tree
}

// paths names the host too, since clusters share home folders.
func paths(dir, engine string) (lock, state string, err error) {
	host, err := os.Hostname()
	base := filepath.Join(dir, url.PathEscape(engine+"@"+host))
	return base + ".lock", base + ".json", err
}

// Acquire claims an engine's name in dir, or returns an [OwnedError].
func Acquire(ctx context.Context, dir, engine string, log *slog.Logger) (*Claim, error) {
	fresh, err := newRecord()
	if err != nil {
		return nil, err
	}
	lockPath, path, err := paths(dir, engine)
	if err != nil {
		return nil, err
	}
	var lock *os.File
	if err = os.MkdirAll(dir, 0o700); err == nil {
		lock, err = os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose a folder that can be written with --state-dir", err)
	}
	for {
		err := unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			break
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return nil, errors.Join(fmt.Errorf("locking %s: %w; choose a local folder with --state-dir", lockPath, err), lock.Close())
		}
		if owner, found, err := FindOwner(ctx, dir, engine); err != nil {
			return nil, errors.Join(err, lock.Close())
		} else if found {
			return nil, errors.Join(&OwnedError{owner}, lock.Close())
		}
	}

	c := &Claim{lock: lock, path: path, record: fresh, log: log}
	if old, err := load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("Ignoring the state file; what an earlier launcher left will not be found", "file", path, "err", err)
	} else if err == nil && old.Boot == fresh.Boot && old.Mark != "" {
		c.inherited, c.record.Mark, c.record.Since = true, old.Mark, old.Since
		if old.Namespace == fresh.Namespace {
			c.record.Members = old.Members
		}
	}
	return c, nil
}

func newRecord() (record, error) {
	if pid, _ := os.Readlink("/proc/self"); pid != strconv.Itoa(os.Getpid()) {
		return record{}, errors.New("/proc is not that of this PID namespace; mount it, as unshare does with --mount-proc")
	}
	self, err := inspect(os.Getpid())
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	return record{Launcher: self.identity, Boot: string(bytes.TrimSpace(boot)), Namespace: namespace, Mark: rand.Text(), Since: self.Started},
		errors.Join(err, bootErr, namespaceErr)
}

func load(path string) (r record, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(text, &r)
}

// save only warns: a full disk is no reason to keep a model from serving.
func (c *Claim) save() {
	if err := files.Replace(c.path, func(w io.Writer) error { return json.NewEncoder(w).Encode(c.record) }); err != nil {
		c.log.Warn("Cannot write the state file; if this launcher is killed, the next may not find its processes", "err", err)
	}
}

// Publish gives FindOwner its answer. It must precede Start.
func (c *Claim) Publish(notice Notice) {
	c.record.Notice = notice
	c.save()
}

// FindOwner returns the live launcher that has claimed an engine, if there is one.
func FindOwner(ctx context.Context, dir, engine string) (Owner, bool, error) {
	lockPath, path, err := paths(dir, engine)
	if err != nil {
		return Owner{}, false, err
	}
	lock, err := os.Open(lockPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Owner{}, false, nil
	} else if err != nil {
		return Owner{}, false, err
	}
	defer lock.Close()
	here, err := newRecord()
	if err != nil {
		return Owner{}, false, err
	}

	// A launcher publishes a moment after it locks.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		held := unix.Flock_t{Type: unix.F_RDLCK}
		if err := unix.FcntlFlock(lock.Fd(), unix.F_OFD_GETLK, &held); err != nil || held.Type == unix.F_UNLCK {
			return Owner{}, false, err
		}
		switch r, err := load(path); {
		case err != nil, r.Boot != here.Boot:
		case r.Namespace != here.Namespace:
			return Owner{Notice: r.Notice}, true, nil
		case r.Launcher.isAlive():
			return Owner{r.Launcher.PID, r.Notice}, true, nil
		}
	}
	return Owner{}, false, fmt.Errorf("a launcher holds %s and has not written where it answers; see its log", lockPath)
}

// EndLeftovers ends what a killed launcher of this engine left, and returns how
// many processes that was. They get SIGKILL after grace, or when ctx is done.
func (c *Claim) EndLeftovers(ctx context.Context, grace time.Duration) (int, error) {
	if !c.inherited {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	found := map[identity]bool{}
	err := end(ctx, func() ([]process, error) {
		// The engine had a session of its own, and no process can join one.
		var sessions []int
		for _, id := range c.record.Members {
			if p, err := inspect(id.PID); err == nil && p.identity == id {
				sessions = append(sessions, p.session)
			}
		}
		left, err := family(func(p process) bool {
			return found[p.identity] || slices.Contains(sessions, p.session) || c.isMarked(p)
		})
		for _, p := range left {
			if !p.dead {
				found[p.identity] = true
			}
		}
		return left, err
	})
	if err == nil {
		c.inherited, c.record.Members = false, nil
	}
	return len(found), err
}

func (c *Claim) isMarked(p process) bool {
	if p.Started < c.record.Since {
		return false
	}
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID)) // That of another user cannot be read.
	return bytes.Contains(environment, []byte(markVariable+"="+c.record.Mark+"\x00"))
}

// Close gives up the claim. The state file stays if any process may have.
func (c *Claim) Close() error {
	if c.tree == nil && !c.inherited {
		_ = os.Remove(c.path) // One that stays matches no process.
	}
	return c.lock.Close()
}
