package bench

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

// maxShapeList is far more than could be timed.
const maxShapeList = 4 << 20

// Shapes reads a list of products or convolutions in DeepBench's columns, as a program or a spreadsheet saves it.
// It warns of the columns that it does not read.
func Shapes(r io.Reader, t executor.DType) ([]Workload, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxShapeList+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxShapeList:
		return nil, errs.Invalid("a list of shapes has at most %d bytes", maxShapeList)
	case sniff.IsLFSPointer(data):
		return nil, errs.Invalid(sniff.LFSMessage)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return nil, errs.Invalid("this is a workbook or an archive: save the sheet as CSV")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(sniff.UTF8(data))) // Excel's "CSV (Macintosh)" has \r.
	for _, comma := range ",;\t" {
		rows := newSheet(text, comma)
		for row, err := rows.next(); err == nil; row, err = rows.next() {
			for _, list := range shapeLists {
				if places := list.find(row); places != nil {
					return list.read(rows, row, places, t)
				}
			}
		}
	}
	return nil, errs.Invalid("no row names the columns of products (%s) or of convolutions (%s)",
		shapeLists[0].needs(), shapeLists[1].needs())
}

// sheet reads rows, and keeps the text of the last.
type sheet struct {
	*csv.Reader
	text, last string
	wellQuoted *regexp.Regexp
}

func newSheet(text string, comma rune) *sheet {
	rows := csv.NewReader(strings.NewReader(text))
	// LazyQuotes allows 5" disk, but also lets a cell that is wrongly quoted run on over later cells and rows.
	rows.Comma, rows.FieldsPerRecord, rows.LazyQuotes = comma, -1, true
	cell := fmt.Sprintf(`("([^"]|"")*"|[^"%c\n][^%[1]c\n]*|)`, comma)
	return &sheet{Reader: rows, text: text, wellQuoted: regexp.MustCompile(fmt.Sprintf(`^%s(%c%[1]s)*$`, cell, comma))}
}

func (s *sheet) next() ([]string, error) {
	start := s.InputOffset()
	row, err := s.Read()
	s.last = strings.Trim(s.text[start:s.InputOffset()], "\n")
	return row, err
}

// checkQuotes refuses the last row if its quotes hide other cells or rows.
func (l shapeList) checkQuotes(rows *sheet, places []int, t executor.DType) error {
	line, _ := rows.FieldPos(0)
	if !rows.wellQuoted.MatchString(rows.last) {
		return errs.Invalid("line %d: a cell that begins with a quote must end with one, and have those inside it doubled", line)
	}
	for i, inner := range strings.Split(rows.last, "\n")[1:] {
		if _, err := l.parse(strings.Split(inner, string(rows.Comma)), places, t); err == nil {
			return errs.Invalid("line %d: a quoted cell takes in the shape on line %d: remove the quotes", line, line+1+i)
		}
	}
	return nil
}

func (l shapeList) read(rows *sheet, headings []string, places []int, t executor.DType) (workloads []Workload, err error) {
	var shapes [][]string
	for {
		if err := l.checkQuotes(rows, places, t); err != nil {
			return nil, err
		}
		row, err := rows.next()
		switch {
		case errors.Is(err, io.EOF) && len(workloads) == 0:
			return nil, errs.Invalid("there is no shape after the headings")
		case errors.Is(err, io.EOF):
			if names := unread(headings, shapes, places); names != nil {
				logs.Log(logs.Warning, "a list of shapes has columns that are not read", "columns", strings.Join(names, ", "))
			}
			return workloads, nil
		case err != nil:
			return nil, errs.Invalid("%w", err)
		case strings.TrimSpace(strings.Join(row, "")) == "":
			continue
		}
		w, err := l.parse(row, places, t)
		if err != nil {
			line, _ := rows.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		workloads, shapes = append(workloads, w), append(shapes, row)
	}
}

var switches = map[string]string{"false": "0", "n": "0", "true": "1", "t": "1"}

func (l shapeList) parse(row []string, places []int, t executor.DType) (Workload, error) {
	values := make([]int, len(places))
	for i, place := range places {
		c, cell := l.columns[i], ""
		if place >= 0 && place < len(row) {
			cell = strings.ToLower(strings.TrimSpace(row[place]))
		}
		if number, ok := switches[cell]; ok && c.least == 0 {
			cell = number
		}
		if cell == "" && c.optional {
			cell = strconv.Itoa(c.least)
		}
		var err error
		if values[i], err = strconv.Atoi(withoutPoint(cell)); err != nil || values[i] < c.least {
			return Workload{}, errs.Invalid("%s is %.40q: want a whole number from %d up", c.headings[0], cell, c.least)
		}
	}
	w := l.workload(t, values)
	return w, w.err
}

var decimal = regexp.MustCompile(`^(\d+)\.(\d+)(?:e\+?(\d\d?))?$`)

// withoutPoint respells a whole number that was saved as a float, such as 1760.0 or 1.760e+03. It leaves what is in
// doubt: 1.000 may be a thousand, and 1.05e+06 may be rounded.
func withoutPoint(cell string) string {
	parts := decimal.FindStringSubmatch(cell)
	if parts == nil || parts[3] == "" && len(parts[2]) == 3 {
		return cell
	}
	whole, fraction := parts[1], parts[2]
	shift, _ := strconv.Atoi(parts[3]) // With no exponent it is 0.
	if shift > len(fraction) || strings.Trim(fraction[shift:], "0") != "" {
		return cell
	}
	return whole + fraction[:shift]
}
