// Package procstat reads Linux's /proc/PID/stat.
package procstat

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Tick is the unit of CPU time in /proc, on every architecture that Linux runs Go on.
const Tick = 10 * time.Millisecond

// The fields, numbered as in proc(5).
const (
	fieldState  = 3
	fieldParent = 4
	fieldUtime  = 14
	fieldCstime = 17
	fieldRSS    = 24
)

// Process is what the kernel says about one.
type Process struct {
	Parent           int
	Runnable, Zombie bool
	// CPU is the time used so far, with that of the children it has waited for.
	CPU time.Duration
	// Pages is its resident memory, or zero if the text ends before that field.
	Pages int64
}

// Parse reads "pid (name) state parent ...", where the name can hold anything. Its error quotes none of the text.
func Parse(stat string) (Process, error) {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	last := fieldState + len(fields) - 1
	if last < fieldCstime {
		return Process{}, errors.New("it has too few fields")
	}
	var err error
	number := func(field int) int64 {
		n, parseErr := strconv.ParseInt(fields[field-fieldState], 10, 64)
		if parseErr != nil {
			err = fmt.Errorf("field %d is not a number", field)
		}
		return n
	}
	p := Process{Parent: int(number(fieldParent)), Runnable: fields[0] == "R", Zombie: fields[0] == "Z"}
	for field := fieldUtime; field <= fieldCstime; field++ {
		p.CPU += time.Duration(number(field)) * Tick
	}
	if last >= fieldRSS {
		p.Pages = number(fieldRSS)
	}
	if err != nil {
		return Process{}, err
	}
	return p, nil
}
