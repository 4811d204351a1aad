//! Builds and launches kernels: a plugin's own, and those for patterns.

use super::{OpenCl, cannot, finish};
use accelmon_protocols::compute::ErrorKind::{Failed, Invalid};
use accelmon_protocols::compute::*;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::ptr::{null, null_mut};
use std::time::Duration;

const STEPS: u64 = 4;
const GROUP: usize = 256;
/// The count, the wrong bits, and three words for each example.
const REPORT_WORDS: usize = 2 + 3 * MAX_EXAMPLES;
/// What `clGetKernelArgInfo` calls the `global`, `constant` and `private` address spaces.
const BUFFER_SPACES: [u32; 2] = [0x119b, 0x119d];
const VALUE_SPACE: u32 = 0x119e;

pub struct Patterns {
    write: Kernel,
    check: Kernel,
    group: usize,
    report: Buffer<u64>,
}

impl OpenCl {
    fn compile(&self, source: &str, options: &str) -> Result<Program> {
        Program::create_and_build_from_source(&self.context, source, options)
            .map_err(|log| Invalid.because(format!("the kernels do not compile: {}", log.trim())))
    }

    /// Lends the pattern kernels to `work`.
    fn with_patterns<T>(&mut self, work: impl FnOnce(&Self, &mut Patterns) -> Result<T>) -> Result<T> {
        let mut patterns = self.patterns.take().map_or_else(|| self.build_patterns(), Ok)?;
        let outcome = work(self, &mut patterns);
        self.patterns = Some(patterns);
        outcome
    }

    fn build_patterns(&self) -> Result<Patterns> {
        let options = format!("-DSTEPS={STEPS} -DMAX_EXAMPLES={MAX_EXAMPLES}");
        let program =
            self.compile(include_str!("patterns.cl"), &options).map_err(|error| Failed.because(error.message))?;
        let prepare = || {
            let write = Kernel::create(&program, "write_pattern")?;
            let check = Kernel::create(&program, "check_pattern")?;
            let device = self.context.default_device();
            let group = GROUP.min(write.get_work_group_size(device)?).min(check.get_work_group_size(device)?);
            // SAFETY: no host pointer is passed.
            let report = unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, REPORT_WORDS, null_mut()) }?;
            Ok(Patterns { write, check, group, report })
        };
        prepare().map_err(cannot("prepare the pattern kernels"))
    }

    /// # Safety
    /// Each argument must be a buffer exactly where the kernel takes one.
    unsafe fn run(&self, kernel: &Kernel, arguments: &[Argument], grid: &[usize], group: &[usize]) -> Result<Duration> {
        for (position, argument) in (0..).zip(arguments) {
            // SAFETY: the runtime checks each value's size, and the caller that no number is taken for a buffer.
            let set = unsafe {
                match *argument {
                    Argument::Buffer(buffer) => kernel.set_arg(position, &self.handle(buffer)),
                    Argument::U32(number) => kernel.set_arg(position, &number),
                    Argument::U64(number) => kernel.set_arg(position, &number),
                    Argument::F32(number) => kernel.set_arg(position, &number),
                }
            };
            set.map_err(|error| Invalid.because(format!("argument {position} does not fit the kernel: {error}")))?;
        }
        let group = if group.is_empty() { null() } else { group.as_ptr() };
        // SAFETY: `group` is null or as long as `grid`. A kernel that strays can harm only this worker.
        let command = unsafe {
            self.queue.enqueue_nd_range_kernel(kernel.get(), grid.len() as u32, null(), grid.as_ptr(), group, &[])
        };
        finish(command, "run a kernel")
    }

    fn run_pattern(&self, kernel: &Kernel, group: usize, span: Span, pattern: Pattern) -> Result<Duration> {
        use Argument::{U32, U64};
        let first = span.offset / 16;
        let pairs = span.length / 16;
        let kind = pattern.kind as u32;
        let seed = pattern.seed;
        let origin = pattern.origin;
        let mask = pattern.mask();
        let arguments =
            [Argument::Buffer(span.buffer), U64(first), U64(pairs), U32(kind), U64(seed), U64(origin), U64(mask)];
        let grid = (pairs.div_ceil(STEPS) as usize).next_multiple_of(group);
        // SAFETY: both pattern kernels begin with these parameters.
        unsafe { self.run(kernel, &arguments, &[grid], &[group]) }
    }
}

impl Kernels for OpenCl {
    fn build(&mut self, source: &str, names: &[String]) -> Result<Vec<KernelId>> {
        let program = self.compile(source, "-cl-kernel-arg-info")?;
        let create = |name: &String| {
            Kernel::create(&program, name).map_err(|error| Invalid.because(format!("no kernel {name:?}: {error}")))
        };
        let kernels = names.iter().map(create).collect::<Result<Vec<_>>>()?;
        let first = self.kernels.len();
        self.kernels.extend(kernels);
        Ok((first..self.kernels.len()).map(|position| KernelId(position as u32)).collect())
    }

    fn launch(&mut self, Launch { kernel, arguments, grid, group }: &Launch) -> Result<Duration> {
        let kernel = &self.kernels[kernel.0 as usize];
        let wanted = kernel.num_args().map_err(cannot("describe a kernel"))? as usize;
        Invalid.unless(wanted == arguments.len(), || format!("the kernel takes {wanted} arguments"))?;
        for (position, argument) in (0..).zip(arguments) {
            let space = kernel.get_arg_address_qualifier(position).map_err(cannot("describe a kernel"))?;
            let is_buffer = matches!(argument, Argument::Buffer(_));
            let fits = if is_buffer { BUFFER_SPACES.contains(&space) } else { space == VALUE_SPACE };
            Invalid.unless(fits, || format!("argument {position} is not of the kind that the kernel takes"))?;
        }
        let sizes = |sizes: &[u32]| sizes.iter().map(|&size| size as usize).collect::<Vec<_>>();
        // SAFETY: the arguments have just been checked against the kernel's parameters.
        unsafe { self.run(kernel, arguments, &sizes(grid), &sizes(group)) }
    }

    fn write_pattern(&mut self, span: Span, pattern: Pattern) -> Result<Duration> {
        self.with_patterns(|device, patterns| device.run_pattern(&patterns.write, patterns.group, span, pattern))
    }

    fn check_pattern(&mut self, span: Span, pattern: Pattern, invert: bool) -> Result<Comparison> {
        self.with_patterns(|device, Patterns { check, group, report, .. }| {
            let queue = &device.queue;
            let mut words = [0; REPORT_WORDS];
            // SAFETY: the write blocks and has the report's size, and these are the kernel's last two parameters.
            let cleared = unsafe {
                check
                    .set_arg(7, &u32::from(invert))
                    .and_then(|()| check.set_arg(8, &report.get()))
                    .and_then(|()| queue.enqueue_write_buffer(report, CL_BLOCKING, 0, &words, &[]))
            };
            cleared.map_err(cannot("clear a report"))?;
            let took = device.run_pattern(check, *group, span, pattern)?;
            // SAFETY: the read blocks, and has the report's size.
            unsafe { queue.enqueue_read_buffer(report, CL_BLOCKING, 0, &mut words, &[]) }
                .map_err(cannot("read a report"))?;
            let [wrong_words, wrong_bits, examples @ ..] = words;
            let examples = examples.as_chunks().0.iter().take(wrong_words as usize);
            let mut examples: Vec<_> =
                examples.map(|&[position, expected, found]| Mismatch { position, expected, found }).collect();
            examples.sort_by_key(|example| example.position);
            Ok(Comparison { took, wrong_words, wrong_bits, examples })
        })
    }
}
