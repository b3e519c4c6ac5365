package rig

import (
	"bufio"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/rpc"
	sdk "github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/programs/system"
	"github.com/stretchr/testify/require"
)

// Lamports is what a payment sends: enough for a new account's rent.
const Lamports = 1_000_000

// Solana is litesvm behind JSON-RPC, and a funded key.
type Solana struct {
	URL   string
	Payer sdk.PrivateKey

	t      testing.TB
	client *rpc.Client
}

// StartSolana runs a node until the test ends.
func StartSolana(t testing.TB) *Solana {
	node := exec.CommandContext(t.Context(), "node", filepath.Join(Root(), "e2e", "solana", "node.mjs"))
	node.Env, node.Stderr = Environment(t.TempDir()), os.Stderr
	out, err := node.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	t.Cleanup(func() { _ = node.Wait() })
	url, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)

	s := &Solana{URL: strings.TrimSpace(url), Payer: sdk.NewWallet().PrivateKey, t: t}
	s.client, err = rpc.Dial(s.URL)
	require.NoError(t, err)
	t.Cleanup(s.client.Close)
	s.Fund(s.Payer.PublicKey())
	s.Finalize(0)
	return s
}

func (s *Solana) call(result any, method string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, s.client.Call(result, method, args...))
}

var newest = Keys{"commitment": "processed", "encoding": "base64"}

// Fund gives an account 10 SOL.
func (s *Solana) Fund(account sdk.PublicKey) {
	s.call(nil, "test_airdrop", account, 10*sdk.LAMPORTS_PER_SOL)
}

// Drop has the node take transactions and pass none on, or ends that.
func (s *Solana) Drop(drop bool) { s.call(nil, "test_drop", drop) }

// ExpireBlockhash moves on until no earlier blockhash can land.
func (s *Solana) ExpireBlockhash() { s.call(nil, "test_expireBlockhash") }

// Finalize finalizes every slot so far, and sets the chain's clock some seconds ahead.
func (s *Solana) Finalize(secondsAhead int) { s.call(nil, "test_finalize", secondsAhead) }

// Fork abandons every slot that is not finalized.
func (s *Solana) Fork() { s.call(nil, "test_fork") }

// ForgetHistory drops the blocks before the finalized one.
func (s *Solana) ForgetHistory() { s.call(nil, "test_forgetHistory") }

// Balance returns an account's lamports.
func (s *Solana) Balance(account sdk.PublicKey) int {
	var reply struct{ Value int }
	s.call(&reply, "getBalance", account, newest)
	return reply.Value
}

// Blockhash returns the one that can land.
func (s *Solana) Blockhash() sdk.Hash {
	var reply struct{ Value struct{ Blockhash sdk.Hash } }
	s.call(&reply, "getLatestBlockhash", newest)
	return reply.Value.Blockhash
}

// Sign makes a transaction that the first key pays for.
func (s *Solana) Sign(blockhash sdk.Hash, keys []sdk.PrivateKey, instructions ...sdk.Instruction) *sdk.Transaction {
	tx, err := sdk.NewTransaction(instructions, blockhash, sdk.TransactionPayer(keys[0].PublicKey()))
	require.NoError(s.t, err)
	_, err = tx.Sign(func(wanted sdk.PublicKey) *sdk.PrivateKey {
		for _, key := range keys {
			if key.PublicKey() == wanted {
				return &key
			}
		}
		return nil
	})
	require.NoError(s.t, err)
	return tx
}

// Transfer is an instruction that pays a new account, whose balance then tells how many times it ran.
func Transfer(from sdk.PrivateKey, lamports uint64) (_ sdk.Instruction, to sdk.PublicKey) {
	to = sdk.NewWallet().PublicKey()
	return system.NewTransferInstruction(lamports, from.PublicKey(), to).Build(), to
}

// Payment is a signed Transfer from the Payer.
func (s *Solana) Payment() (_ *sdk.Transaction, to sdk.PublicKey) {
	transfer, to := Transfer(s.Payer, Lamports)
	return s.Sign(s.Blockhash(), []sdk.PrivateKey{s.Payer}, transfer), to
}

// Run sends a transaction straight to the node.
func (s *Solana) Run(tx *sdk.Transaction) {
	s.t.Helper()
	s.call(nil, "sendTransaction", tx.MustToBase64(), Keys{"encoding": "base64", "preflightCommitment": "processed"})
}

// NewNonce creates a durable nonce of the Payer's, and returns its value and the instruction that uses it.
func (s *Solana) NewNonce() (sdk.Hash, sdk.Instruction) {
	const size, rent = 80, 1_500_000
	payer, account := s.Payer.PublicKey(), sdk.NewWallet()
	s.Run(s.Sign(s.Blockhash(), []sdk.PrivateKey{s.Payer, account.PrivateKey},
		system.NewCreateAccountInstruction(rent, size, sdk.SystemProgramID, payer, account.PublicKey()).Build(),
		system.NewInitializeNonceAccountInstruction(payer, account.PublicKey(), sdk.SysVarRecentBlockHashesPubkey, sdk.SysVarRentPubkey).Build()))
	s.ExpireBlockhash() // a nonce cannot be used under the blockhash that made it

	var reply struct{ Value struct{ Data []string } }
	s.call(&reply, "getAccountInfo", account.PublicKey(), newest)
	data, err := base64.StdEncoding.DecodeString(reply.Value.Data[0])
	require.NoError(s.t, err)
	return sdk.HashFromBytes(data[40:72]), system.NewAdvanceNonceAccountInstruction(account.PublicKey(), sdk.SysVarRecentBlockHashesPubkey, payer).Build()
}
