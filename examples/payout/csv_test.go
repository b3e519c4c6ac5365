package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	ada   = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"
	grace = "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC"
)

var people = strings.NewReplacer("ADA", ada, "GRACE", grace, "ada", strings.ToLower(ada))

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(people.Replace("address\tamount\r\nADA\t1250.5\r\nGRACE\t10\r\n"))
	require.NoError(t, err)
	for name, file := range map[string]string{
		"plain":                    "address,amount\nADA,1250.5\nGRACE,10",
		"BOM and CRLF":             "\ufeffaddress,amount\r\nADA,1250.5\r\nGRACE,10\r\n",
		"spaces and blank lines":   "\n Address , AMOUNT \n\n ada , 1250.50\u00a0\n  \n,\nGRACE, \"010\"\n\n",
		"other columns":            "amount,name,address\n1250.5,\"Lovelace, A.\",ADA\n10,,GRACE,\n",
		"CR alone":                 "address,amount\rADA,1250.5\rGRACE,10\r",
		"semicolons":               "address;amount\nADA;1250.5\nGRACE;10\n",
		"tabs and an empty cell":   "name\taddress\tamount\n\tADA\t1250.5\nG\tGRACE\t10\n",
		"a name that is not UTF-8": "name,address,amount\nZo\xeb,ADA,1250.5\nG,GRACE,10\n",
		"UTF-16":                   wide,
	} {
		payments, err := readPayments([]byte(people.Replace(file)), 6)
		require.NoError(t, err, name)
		var got []string
		for _, p := range payments {
			got = append(got, fmt.Sprint(p.to, " ", p.units))
		}
		assert.Equal(t, []string{ada + " 1250500000", grace + " 10000000"}, got, name)
	}
}

func TestBadRowsAreNamedByTheirLines(t *testing.T) {
	const header = "address,amount\n\n"
	for file, want := range map[string]string{
		"":                                     "no payments",
		header:                                 "no payments",
		"ADA,1":                                "line 1: the first row must name",
		"address,amount,amount\nADA,1,2":       "line 1: the first row must name",
		header + "ADA,1,000":                   "line 3: it has 3 columns",
		header + "ADA":                         "line 3: it has 1 columns",
		header + `ADA,"1,000"`:                 "line 3: the amount",
		header + "ADA,1.23E+05":                "line 3: the amount",
		header + "ADA,-1":                      "line 3: the amount",
		header + "ADA,0":                       "line 3: the amount 0 is zero",
		header + "ADA,0.0000001":               "line 3: .* 6 decimals",
		header + "ADA,1\nada,2":                "line 4: .* on line 3 too",
		header + ada[:41] + "9,1":              "line 3: .* checksum",
		header + "\x1b[2J,1\nGRACE,1\nTotal,2": `line 3: the address "\\x1b.*\nline 5: `,
		header + "ADA,\"1":                     "line 3",
		"address;amount\nADA;1.500":            "line 2: .* thousands",
	} {
		_, err := readPayments([]byte(people.Replace(file)), 6)
		require.Error(t, err, file)
		assert.Regexp(t, want, err.Error(), file)
	}
}
