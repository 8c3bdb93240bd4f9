package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning/store"
)

const dirVariable = "STREAMEXEC_CACHE_DIR"

// defaultDir makes the default folder. It returns "" if there is to be none.
func defaultDir() (string, error) {
	dir := env.String(dirVariable)
	switch dir {
	case "off":
		return "", nil
	case "":
		base, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(base, "streamexec")
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// layer is one open store.
type layer[S any] struct {
	store S
	path  string
}

// layers are the stores of one kind, in the order that they are asked.
type layers[S interface{ Close() error }] struct {
	set      *Set
	open     func(store.File, bool) (S, error)
	memory   S
	standard store.File // within the default folder
	// damageFails makes an error of damage that a lookup finds. The default problem cache is read whole when it is
	// opened, so only a file that the user named can show any.
	damageFails bool

	readOnly []layer[S]
	once     sync.Once
	// saved holds the writable store, if there is one, and then one in memory for what that refuses.
	saved []layer[S]
	// refusal is why the store that was to be written could not be opened for that.
	refusal error
}

const notSaved = "tuning results and kernels will not be saved"

func (l *layers[S]) start(readOnly []store.File, save store.File) (err error) {
	for _, f := range readOnly {
		opened, err := l.open(f, false)
		if err != nil {
			return err
		}
		l.readOnly = append(l.readOnly, layer[S]{opened, f.Path})
	}
	// In a strict cache, the user's own results would hide what was not shipped.
	if named := save.Path != "" || save.Backend != ""; named || l.set.strict {
		l.once.Do(func() {
			if named {
				err = l.openSaved(save)
			}
			l.addMemory()
		})
	}
	return err
}

// openSaved settles for reading a store that cannot be written.
func (l *layers[S]) openSaved(f store.File) error {
	opened, err := l.open(f, true)
	if errors.Is(err, store.ErrDamaged) || errors.Is(err, errs.ErrInvalid) || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err != nil {
		l.refuse(err)
		if opened, err = l.open(f, false); err != nil {
			return nil
		}
	}
	l.saved = append(l.saved, layer[S]{opened, f.Path})
	return nil
}

func (l *layers[S]) refuse(err error) {
	l.refusal = err
	l.set.warn(notSaved, err)
}

func (l *layers[S]) addMemory() { l.saved = append(l.saved, layer[S]{l.memory, "memory"}) }

func (l *layers[S]) writable() []layer[S] {
	l.once.Do(func() {
		if err := l.openDefault(); err != nil {
			l.refuse(err)
		}
		l.addMemory()
	})
	return l.saved
}

func (l *layers[S]) openDefault() error {
	dir, err := defaultDir()
	if dir == "" || err != nil {
		return err
	}
	f := l.standard
	f.Path = filepath.Join(dir, f.Path)
	if err := checkPrivate(f.Path); err != nil {
		return err
	}
	if err = l.openSaved(f); !errors.Is(err, store.ErrDamaged) {
		return err
	}
	aside := f.Path + time.Now().UTC().Format(".damaged-20060102-150405.000000")
	if failure := os.Rename(f.Path, aside); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
		return errors.Join(err, failure)
	}
	l.set.warn("a damaged cache was kept aside as "+aside, err)
	return l.openSaved(f)
}

// save stops at the first store that takes it.
func (l *layers[S]) save(put func(S) error) {
	l.set.use.RLock()
	defer l.set.use.RUnlock()
	if l.set.closed {
		return
	}
	stores := l.writable()
	if l.refusal != nil {
		l.set.Withhold(notSaved, l.refusal)
		stores = stores[len(stores)-1:]
	}
	for _, layer := range stores {
		err := put(layer.store)
		if err == nil {
			return
		}
		l.set.Withhold(notSaved, errs.In(layer.path, err))
	}
}

// find offers use what get finds in each store in turn, until it accepts. A store that fails is passed over.
func find[S interface{ Close() error }, V any](l *layers[S], shippedOnly bool, get func(S) (V, bool, error), use func(V) bool) (bool, error) {
	ask := func(layer layer[S]) (v V, found bool, err error) {
		l.set.use.RLock()
		defer l.set.use.RUnlock()
		if l.set.closed {
			return v, false, errClosed
		}
		switch v, found, err = get(layer.store); {
		case l.damageFails && errors.Is(err, store.ErrDamaged):
			return v, false, errs.In(layer.path, err)
		case err != nil:
			l.set.warn("a cache could not be read, so its entry is made again", errs.In(layer.path, err))
		}
		return v, found && err == nil, nil
	}
	search := func(layers []layer[S]) (bool, error) {
		for _, layer := range layers {
			if v, found, err := ask(layer); err != nil || (found && use(v)) {
				return err == nil, err
			}
		}
		return false, nil
	}
	if hit, err := search(l.readOnly); hit || err != nil || shippedOnly {
		return hit, err
	}
	return search(l.writable())
}

func (l *layers[S]) close() (err error) {
	l.once.Do(l.addMemory)
	for _, layer := range append(l.readOnly, l.saved...) {
		err = errors.Join(err, errs.In(layer.path, layer.store.Close()))
	}
	return err
}
