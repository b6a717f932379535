name: z
