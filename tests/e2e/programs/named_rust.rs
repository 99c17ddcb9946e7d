// One allocation of 4321 bytes.
mod store {
    #[inline(never)]
    pub fn fill(bytes: usize) -> Vec<u8> {
        std::hint::black_box(Vec::with_capacity(bytes))
    }
}

fn main() {
    std::mem::forget(store::fill(std::hint::black_box(4321)));
}
