// One allocation of 4321 bytes. Debian 12's rustc has no black_box, so volatile reads keep it from being optimised away.
mod store {
    #[inline(never)]
    pub fn fill(bytes: usize) -> Vec<u8> {
        Vec::with_capacity(bytes)
    }
}

fn main() {
    let block = store::fill(unsafe { std::ptr::read_volatile(&4321) });
    unsafe { std::ptr::read_volatile(&block.as_ptr()) };
    std::mem::forget(block);
}
