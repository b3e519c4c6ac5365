package e2e

import (
	"math/big"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/require"

	"github.com/batonrelay/baton/e2e/rig"
	"github.com/batonrelay/baton/pkg/batonv1"
)

const erc20Supply = 1_000_000_000_000

func selectorOf(signature string) []byte { return crypto.Keccak256([]byte(signature))[:4] }

// erc20Code deploys a token with transfer and balanceOf, and gives the deployer
// all of it. An address's balance is in the slot of that number.
func erc20Code() []byte {
	code := program.New()
	// unless runs a block, which must not fall through, if the top of the stack is zero.
	unless := func(block func()) {
		code.Op(vm.PUSH1, 0, vm.JUMPI)
		target := code.Size() - 2
		block()
		patched := code.Bytes()
		patched[target] = byte(code.Size())
		code.SetBytes(patched)
		code.Op(vm.JUMPDEST)
	}
	method := func(signature string, body func()) {
		code.Op(vm.PUSH0, vm.CALLDATALOAD).Push(224).Op(vm.SHR).Push(selectorOf(signature)).Op(vm.XOR)
		unless(body)
	}
	argument := func(i int) *program.Program { return code.Push(4 + 32*i).Op(vm.CALLDATALOAD) }
	revert := func() { code.Op(vm.PUSH0, vm.PUSH0, vm.REVERT) }

	method("balanceOf(address)", func() { argument(0).Op(vm.SLOAD, vm.PUSH0, vm.MSTORE).Return(0, 32) })
	method("transfer(address,uint256)", func() {
		argument(1).Op(vm.CALLER, vm.SLOAD, vm.LT, vm.ISZERO)
		unless(revert)
		argument(1).Op(vm.CALLER, vm.SLOAD, vm.SUB, vm.CALLER, vm.SSTORE)
		argument(0).Op(vm.SLOAD)
		argument(1).Op(vm.ADD)
		argument(0).Op(vm.SSTORE)
		argument(1).Op(vm.PUSH0, vm.MSTORE)
		argument(0).Op(vm.CALLER).Push(crypto.Keccak256([]byte("Transfer(address,address,uint256)"))).Push(32).Op(vm.PUSH0, vm.LOG3)
		code.Push(1).Op(vm.PUSH0, vm.MSTORE).Return(0, 32)
	})
	revert()
	return program.New().Push(erc20Supply).Op(vm.CALLER, vm.SSTORE).ReturnViaCodeCopy(code.Bytes()).Bytes()
}

func deployERC20(s *rig.Stack) string {
	return s.MineUntil(s.Send(&batonv1.EvmPayload{Data: hexutil.Encode(erc20Code())}), confirmed).GetEvm().Receipt.ContractAddress
}

func erc20Balance(s *rig.Stack, token, owner string) int {
	result, err := s.Chain.CallContract(s.Ctx(), ethereum.CallMsg{
		To: new(common.HexToAddress(token)), Data: append(selectorOf("balanceOf(address)"), common.HexToHash(owner).Bytes()...),
	}, nil)
	require.NoError(s.T, err)
	return int(new(big.Int).SetBytes(result).Int64())
}
