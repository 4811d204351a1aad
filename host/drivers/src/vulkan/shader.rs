//! The host's own shader, in SPIR-V 1.0. It is too small to be worth a compiler.

use accelmon_protocols::counters::GROUP_SIZE;

const ROUNDS: u32 = 256;

/// Each invocation squares a number and adds its index to it, over and over, and stores the result at that index.
#[rustfmt::skip]
pub fn arithmetic() -> Vec<u32> {
    let [main, void, signature, uint, zero, array, block, to_block, to_word, to_input, buffer, input, label, slot, index] =
        std::array::from_fn(|position| position as u32 + 1);
    let last = index + 2 * ROUNDS;
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, last + 1, 0];
    let mut emit = |opcode: u32, operands: &[u32]| {
        words.push((operands.len() as u32 + 1) << 16 | opcode);
        words.extend(operands);
    };
    emit(17, &[1]);                                                 // Capability Shader
    emit(14, &[0, 1]);                                              // MemoryModel Logical GLSL450
    emit(15, &[5, main, u32::from_le_bytes(*b"main"), 0, input]);   // EntryPoint GLCompute
    emit(16, &[main, 17, GROUP_SIZE as u32, 1, 1]);                 // ExecutionMode LocalSize
    emit(71, &[input, 11, 29]);                                     // Decorate BuiltIn LocalInvocationIndex
    emit(71, &[array, 6, 4]);                                       // Decorate ArrayStride
    emit(72, &[block, 0, 35, 0]);                                   // MemberDecorate Offset
    emit(71, &[block, 3]);                                          // Decorate BufferBlock
    emit(71, &[buffer, 34, 0]);                                     // Decorate DescriptorSet
    emit(71, &[buffer, 33, 0]);                                     // Decorate Binding
    emit(19, &[void]);                                              // TypeVoid
    emit(33, &[signature, void]);                                   // TypeFunction
    emit(21, &[uint, 32, 0]);                                       // TypeInt
    emit(43, &[uint, zero, 0]);                                     // Constant
    emit(29, &[array, uint]);                                       // TypeRuntimeArray
    emit(30, &[block, array]);                                      // TypeStruct
    emit(32, &[to_block, 2, block]);                                // TypePointer Uniform
    emit(32, &[to_word, 2, uint]);                                  // TypePointer Uniform
    emit(32, &[to_input, 1, uint]);                                 // TypePointer Input
    emit(59, &[to_block, buffer, 2]);                               // Variable Uniform
    emit(59, &[to_input, input, 1]);                                // Variable Input
    emit(54, &[void, main, 0, signature]);                          // Function
    emit(248, &[label]);                                            // Label
    emit(61, &[uint, index, input]);                                // Load
    for value in (index..last).step_by(2) {
        emit(132, &[uint, value + 1, value, value]);                // IMul
        emit(128, &[uint, value + 2, value + 1, index]);            // IAdd
    }
    emit(65, &[to_word, slot, buffer, zero, index]);                // AccessChain
    emit(62, &[slot, last]);                                        // Store
    emit(253, &[]);                                                 // Return
    emit(56, &[]);                                                  // FunctionEnd
    words
}
