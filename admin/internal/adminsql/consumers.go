package adminsql

// LockConsumer locks the consumer with the name $1, if it is declared.
const LockConsumer = `SELECT FROM amends.consumers WHERE name = $1 FOR NO KEY UPDATE`
