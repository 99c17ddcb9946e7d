// The line that ends in a name leaks through derived functions, and should be blamed for it.
#[derive(Clone)]
struct Order {
    body: Vec<u8>,
}

#[derive(Clone)]
struct Batch {
    orders: Vec<Order>,
}

fn main() {
    let batch = Batch { orders: vec![Order { body: vec![1; 5000] }] };
    let mut audit = Vec::with_capacity(100);
    for _ in 0..100 {
        audit.push(batch.clone()); // cloned
    }
    println!("{}", audit.iter().map(|kept| kept.orders[0].body[7] as usize).sum::<usize>());
    std::mem::forget(audit);
}
